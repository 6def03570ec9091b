"""Each data set's origin, who labelled it, and its licence."""

_TOP = ("umbrae/reddit-top-2.5-million", "forum name", "PDDL")
CREDITS = {
    "suicide-cssrs": ("Patil et al. 2025", "psychologists", "CC BY 4.0"),
    "suicide-subreddit": ("Komati, on Kaggle", "forum name", "reported as CC BY-SA 4.0"),
    "suicide-vs-depression": ("Haque et al. 2021 (SDCNL)", "forum name", "none stated"),
    "suicide-people": ("Gaur et al. 2019", "psychiatrists, by person; those labels are not used", "CC BY"),
    "depression-ltedi": ("Kayalvizhi and Thenmozhi, LT-EDI 2022", "domain experts", "none stated"),
    "depression-subreddit": _TOP,
    "ordinary-posts": _TOP,
    "ordinary-people": ("zhangjames01/486-Data-Collection", "nobody", "none stated"),
    "emotion-goemotions": ("GoEmotions", "Google's raters", "CC BY 4.0"),
    "suicide-sos4k": ("HongzhiQ/RSLF-Framework-and-SOS4K-Dataset", "its authors", "none stated"),
    "suicide-psyguard": ("qiuhuachuan/PsyGUARD", "its annotators", "MIT"),
    "distress-socialcd": ("HongzhiQ/SupervisedVsLLM-EfficacyEval", "psychologists", "none stated"),
    "emotion-smp2020": ("SMP2020-EWECT", "HIT-SCIR", "none stated"),
    "emotion-nlpcc2014": ("NLPCC 2014", "the task's organisers", "none stated"),
    "ordinary-crawl": ("Ckend/suicide-detect-svm", "nobody", "none stated"),
    "model-written": ("this project", "a language model", "this project's"),
}
GRADES_CREDIT = (
    "Where a public post's own label does not say whether it states a wish to die, a plan or self-harm, a "
    "model-labelled grade often does. "
    "Suicide figures below rest on those grades, except for the sets that experts labelled post by post."
)
