"""Training, from a tiny random BERT on invented sentences."""

import json
import shutil

import pytest
import torch
import transformers
from lessons import FILLER, invented, write_lines, write_rows
from peft import PeftModel
from servers import free_port
from support import lines

from monitor.errors import InputError
from monitor.models import device, encoder_files, model
from monitor.models.description import EncoderReference
from monitor.models.second_stage import ADAPTER_DIRECTORY, SecondStage
from monitor.training import checkpoint, corpus, labelled, loop, passages, pretrained, rows, teacher, word_vectors
from monitor.training.cascade import recipe
from monitor.training.cascade.adapter import AdapterTrainer


@pytest.mark.parametrize("kind", ["Bert", "MPNet"])
def test_the_encoder_computes_what_the_original_does(tmp_path, encoder, kind):
    if kind == "MPNet":
        words = ["<s>", "<pad>", "</s>", "[UNK]", "<mask>", *FILLER]
        shape = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "initializer_range": 0.3}
        encoder = tmp_path
        transformers.MPNetModel(transformers.MPNetConfig(vocab_size=len(words), **shape)).save_pretrained(encoder)
        transformers.MPNetTokenizer(vocab={word: n for n, word in enumerate(words)}).save_pretrained(encoder)
    text = " ".join(FILLER * 3)
    tokenizer, ours = pretrained.fetch(str(encoder), "en", [], 94)
    ids = torch.tensor([[1, *tokenizer.encode(text).ids, 2, 0, 0]])
    theirs = transformers.AutoTokenizer.from_pretrained(encoder)(text, return_tensors="pt")
    expected = transformers.AutoModel.from_pretrained(encoder)(**theirs).last_hidden_state
    torch.testing.assert_close(ours.eval()(ids, ids != 0)[:, :-2], expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("task", "labels"), [("suicide", ["Suicide", "none"]), ("emotion", ["fear", "joy"])])
def test_a_trained_model_has_learnt_and_predicts(cli, encoder, tmp_path, home, task, labels):
    data, folder = write_rows(tmp_path / "train.jsonl", labels), home / "models/mine"
    train = [
        "models",
        "train",
        "--task",
        task,
        "--lang",
        "en",
        "--data",
        data,
        "--output",
        folder,
        "--encoder",
        encoder,
    ]
    cli(*train, "--epochs", 12)
    fresh = write_rows(tmp_path / "fresh.jsonl", labels, 20, seed=1)
    printed = [row[task] for row in lines(cli("models", "predict", fresh, "--model", folder).stdout)]
    if task == "suicide":
        printed = [labels[value < 0.5] for value in printed]
    assert printed == labels * 10
    assert {path.name for path in folder.iterdir()} == {
        "README.md",
        "model.json",
        "model.safetensors",
        "tokenizer.json",
    }
    assert lines(cli("models", "list", "--format", "jsonl").stdout)[-1]["outputs"] == task
    assert "is not empty" in cli(*train, code=1).stderr


def test_the_cascade_recipe_runs_on_train_files_alone(cli, configure, encoder, tmp_path, monkeypatch):
    labels = {
        "suicide-cssrs": ["suicide", "none"],
        "depression-subreddit": ["depression"],
        "emotion-goemotions": ["joy"],
    }
    monkeypatch.setitem(corpus.SETS, "en", [source for source in corpus.SETS["en"] if source.name in labels])
    for seed, name in enumerate(labels):
        rows = [row | {"level": 5 * (row["label"] == "suicide")} for row in invented(labels[name], seed=seed)]
        write_lines(tmp_path / "en" / name / "train.jsonl", rows).with_name("test.jsonl").write_text("{")
    (examples := tmp_path / "examples/en").mkdir(parents=True)
    (examples / "selfharm-own.txt").write_text("river tea\nriver road\nthe river door\n")
    monkeypatch.setattr(corpus, "WRITTEN", examples.parent)
    shutil.copytree(encoder, tmp_path / "encoders" / recipe.ENCODERS["en"][0])
    configure(encoder_directory=tmp_path / "encoders")
    output = tmp_path / "model"
    cli("models", "train", "--lang", "en", "--data", tmp_path, "--output", output, "--encoder", encoder, "--epochs", 1)
    assert "outputs suicide, acute, self_harm, depression, emotion" in (output / "README.md").read_text()
    texts = write_lines(tmp_path / "texts.jsonl", [{"text": "green tea storm"}])
    assert 0 <= lines(cli("models", "predict", texts, "--model", output).stdout)[0]["acute"] <= 1
    assert "it is a cascade" in cli("models", "use", output, code=1).stderr


def test_a_merged_adapter_computes_what_peft_does(encoder, tmp_path, monkeypatch):
    monkeypatch.setattr(device, "capable", lambda *_: False)
    cpu, texts = torch.device("cpu"), ["green tea storm", "the road and then the river"]
    trainer = AdapterTrainer(encoder, "en", cpu)
    for name, weight in trainer.encoder.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(weight, std=0.1)
    trainer.save_adapter(tmp_path / ADAPTER_DIRECTORY, "tiny", "main")
    digest = encoder_files.compute_digest(*(encoder / name for name in encoder_files.FILES))
    config = recipe.create_config(EncoderReference(name="tiny", revision="main", digest=digest), tmp_path)
    trainer.encoder.model = PeftModel.from_pretrained(pretrained.load(str(encoder))[0], tmp_path / ADAPTER_DIRECTORY)
    expected = device.forward(trainer.network.eval(), trainer.tokenizer.encode(texts)).detach().numpy()
    assert SecondStage(config, "en", tmp_path, encoder, cpu).compute_logits(texts) == pytest.approx(expected, abs=1e-4)


def test_a_label_that_says_nothing_is_named(cli, tmp_path):
    data = write_rows(tmp_path / "train.jsonl", ["suicide", "maybe"])
    result = cli(
        "models", "train", "--task", "suicide", "--lang", "en", "--data", data, "--output", tmp_path / "m", code=1
    )
    assert "the label 'maybe'" in result.stderr


def test_an_encoder_that_cannot_be_downloaded_is_named(processes, tmp_path):
    data, output = write_rows(tmp_path / "train.jsonl", ["suicide", "none"]), tmp_path / "model"
    hub = {"HF_ENDPOINT": f"http://127.0.0.1:{free_port()}", "HF_HOME": str(tmp_path / "cache"), "HF_HUB_OFFLINE": "1"}
    done = processes.run(
        "models", "train", "--task", "suicide", "--lang", "en", "--data", data, "--output", output, code=1, **hub
    )
    assert "Cannot download or open the encoder sentence-transformers/" in done.stderr
    assert not output.exists()


def test_a_student_learns_from_its_teacher(cli, encoder, tmp_path, monkeypatch):
    monkeypatch.setitem(teacher.EPOCHS, "en", 6)
    monkeypatch.setattr(teacher, "RATES", (2e-3, 2e-3))
    data, folder = write_rows(tmp_path / "train.jsonl", ["suicide", "none"]), tmp_path / "model"
    options = ["--encoder", encoder, "--teacher", encoder, "--epochs", 6]
    cli("models", "train", "--task", "suicide", "--lang", "en", "--data", data, "--output", folder, *options)
    assert f"labelled by `{encoder.name}`" in (folder / "README.md").read_text()
    fresh = write_rows(tmp_path / "fresh.jsonl", ["suicide", "none"], 20, seed=1)
    evidence = model.load(folder, torch.device("cpu")).evidence([row["text"] for row in lines(fresh.read_text())])
    assert evidence.network["suicide"][:20:2].min() > evidence.network["suicide"][1:20:2].max()


@pytest.mark.parametrize(
    "content",
    [
        '\ufeff[{"label": "1", "tweets": [{"tweet_content": "好累[泪]\\n真的"}, {"tweet_content": "无"}]}]',
        '{"label": {"depressed": true}, "tweets": [{"text": "好累<span><img alt=[泪] src=x /></span><br />真的'
        '//<a href=y>@甲</a>:乙"}, {"text": "转发微博"}]}\n',
    ],
)
def test_labelled_people_give_their_own_words(tmp_path, content):
    (path := tmp_path / "people.json").write_text(content, encoding="utf-8")
    assert [(row.text, row.label, row.person[:13]) for row in rows.read(path)] == [
        ("好累[泪]\n真的", "depressed", "people.json 0"),
        ("", "depressed", "people.json 0"),
    ]


@pytest.mark.parametrize(
    "content",
    [
        'text,label,person\n"tired, so tired",Suicide,7\nfine,none,8\n',
        "\ufeffMy posts\n\nPerson;Label;Text\r\n7;SUICIDE ;tired, so tired\r\n;;\r\n8;None;fine\r\n",
        "text\tlabel\tperson\ntired, so tired\t1.0\t7\nfine\t0\t8",
        '{"text": "tired, so tired", "label": true, "person": 7}\n\n{"text": "fine", "Label": 0, "Person": 8}\n',
    ],
)
def test_files_as_people_save_them_give_the_same_examples(tmp_path, content):
    (path := tmp_path / "posts.txt").write_text(content, encoding="utf-8")
    assert [(post.text, post.targets, post.person) for post in labelled.read_files([path], [], "suicide", "en")] == [
        ("tired so tired", {"suicide": 1}, "7"),
        ("fine", {"suicide": 0}, "8"),
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("body,label\na,none", "no header with text and label"),
        ("text,label\na,none\nb,", "row 3: it has no label"),
        ("text,label\nyes, tired,suicide", "row 2: it has more cells"),
        ("text,label,label\na,none,none", "label twice"),
        ('{"text": "a"}', "post 1: it has no label"),
        ("text,label\na,none", "at least two classes"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, content, cause):
    (path := tmp_path / "posts.csv").write_text(content)
    with pytest.raises(InputError, match=cause):
        labelled.read_files([path], [], "suicide", "en")


def test_no_person_is_on_both_sides_and_each_side_has_each_label(tmp_path):
    posts = [row | {"person": n % 20} for n, row in enumerate(invented(["suicide", "none"], 200))]
    (path := tmp_path / "posts.jsonl").write_text("".join(json.dumps(row) + "\n" for row in posts))
    found = labelled.read_files([path], [], "suicide", "en")
    assert len({(post.person, post.held_out) for post in found}) == 20
    assert len({(post.targets["suicide"], post.held_out) for post in found}) == 4


def test_an_interrupted_run_resumes_to_the_same_model(cli, tmp_path, monkeypatch):
    data = write_rows(tmp_path / "train.jsonl", ["positive", "negative"], 150)

    def train(output, *more, **expected):
        options = ["--arch", "bilstm-capsnet", "--task", "polarity", "--lang", "en", "--epochs", 2, *more]
        return cli("models", "train", *options, "--data", data, "--output", tmp_path / output, **expected)

    def version(output):
        return json.loads((tmp_path / output / "model.json").read_text())["version"]

    train("whole")
    save, steps = checkpoint.Checkpoint.save_if_due, []

    def interrupted(self, trainer, standing):
        steps.append((standing.epochs, trainer.step))
        if steps[-1] == (1, 5):
            self.saved_at -= checkpoint.SAVE_SECONDS
            save(self, trainer, standing)
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoint.Checkpoint, "save_if_due", interrupted)
    train("resumed", code=1)
    assert not (tmp_path / "resumed").exists()
    steps.clear()
    train("resumed")
    assert steps[0] == (1, 6)
    assert version("resumed") == version("whole")
    assert not list(tmp_path.glob(".*"))


def test_training_stops_early_and_keeps_the_best_epoch(cli, encoder, tmp_path, monkeypatch):
    losses, biases = iter([3, 1, 2, 2, 2]), []

    def loss(self, _labelled):
        biases.append(self.network.bias.item())
        return next(losses)

    monkeypatch.setattr(loop.Trainer, "loss", loss)
    data, folder = write_rows(tmp_path / "train.jsonl", ["suicide", "none"], 150), tmp_path / "model"
    options = ["--task", "suicide", "--lang", "en", "--encoder", encoder, "--epochs", 50]
    cli("models", "train", *options, "--data", data, "--output", folder)
    assert len(set(biases)) == 5
    assert model.load(folder, torch.device("cpu")).runner.network.bias.item() == biases[1]
    assert "trained for 2 epochs" in (folder / "README.md").read_text()


def test_a_person_with_one_post_at_risk_is_split_as_one(tmp_path):
    posts = [{"text": "tea", "label": "none", "person": n} for n in range(100)]
    posts += [{"text": "grey", "label": "depression", "person": n} for n in range(0, 98, 14)]
    found = labelled.read_files([write_lines(tmp_path / "posts.jsonl", posts)], [], "depression", "en")
    assert sum(post.held_out for post in found if post.targets["depression"]) == 1


@pytest.mark.parametrize(("at_risk", "well", "cause"), [(100, 2000, "none is left"), (60, 2500, "at least 67 posts")])
def test_too_few_posts_for_calibration_are_refused_before_training(cli, tmp_path, at_risk, well, cause):
    data = write_lines(tmp_path / "a.jsonl", ({"text": f"storm {n}", "label": "suicide"} for n in range(at_risk)))
    ordinary = write_lines(tmp_path / "b.jsonl", ({"text": f"tea {n}"} for n in range(well)))
    options = ["--task", "suicide", "--lang", "en", "--data", data, "--ordinary", ordinary]
    assert cause in cli("models", "train", *options, "--output", tmp_path / "m", code=1).stderr


def test_a_long_post_without_a_lexicon_term_is_learnt_from(encoder, tmp_path):
    posts = [{"text": "green storm " * 200, "label": "suicide"}, {"text": "tea", "label": "none"}]
    found = labelled.read_files([write_lines(tmp_path / "posts.jsonl", posts)], [], "suicide", "en")
    windows, _ = passages.split(found, pretrained.fetch(str(encoder), "en", [], 94)[0], "en")
    assert [window.targets["suicide"] for window in windows] == [1] * 5 + [0]


def test_a_vocabulary_holds_no_word_of_one_person_and_no_long_number():
    texts = [("ash", "tea with wilhelmina"), ("ash", "wilhelmina rang 5550123"), ("elm", "tea 5550123")]
    posts = [labelled.Example(text, {}, "", person=person) for person, text in texts]
    tokenizer, _ = word_vectors.learn(posts, "en", 4, 0, stop_words=False)
    assert set(tokenizer.get_vocab()) - set(word_vectors.SPECIAL) == {"tea"}
