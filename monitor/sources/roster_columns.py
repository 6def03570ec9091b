"""Decides which column of a roster holds each field."""

import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from difflib import get_close_matches
from functools import lru_cache

from monitor.errors import InputError

REQUIRED = ("user", "consent_date", "consent_ref")
_ACCOUNT = "(user|name|handle|account|u?id|number|profile|link|url|or|用户名?|[账帐][号户]|个人|主页|链接|地址|号|或)*"
# Each field's headings, as `_simplify` gives them. The field's own name comes first, then each pattern in turn.
HEADINGS = {
    "user": (
        "(user|participant|study|subject|student)(id|code|number|no)|participant|pid"
        "|学号|学工号|工号|用户|(用户|研究|参与者|被试|受试者|个案)(编号|代码|代号|id)",
        "record(id)?|id|编号",
    ),
    "reddit": (f"reddit{_ACCOUNT}",),
    "weibo": (f"(sina|新浪)?(weibo|微博){_ACCOUNT}",),
    "consent_date": (
        "(informed)?consent(ed|signed|signature)?(date|on|at)|date(of)?(informed)?consent(ed|signed|given)?"
        "|datesigned|(知情)?(同意书?(签署)?|签署|签字)(日期|时间)",
    ),
    "consent_ref": ("consent(form)?(ref|reference|id|number|no)|form(id|number|no)|(知情)?同意书?(编号|号|存档位置)",),
    "consent_from": ("(consent|monitor(ing)?)(from|starts?)(date)?|(同意|监测|授权)(开始|起始)(日期|时间)?|起始日期",),
    "consent_until": (
        "(consent|monitor(ing)?)(until|till|ends?|expiry|expires|expiration)(date)?"
        "|(同意|监测|授权)(结束|截止|到期)(日期?|时间)?|(截止|到期)日期?|(同意)?有效期至",
    ),
    "cohort": ("队列|分组|组别",),
    "case_worker": ("caseworker|casemanager|(负责)?(个案(管理员|工作者|负责人)|社工|咨询师)|负责人",),
    "timezone": ("timezone|时区",),
    "consent": (
        "(doyou|i)?(informed)?(consent(ed|s)?|agreed?)(given|obtained|yn|yesno|1|yes)?|(是否|我)?(知情)?同意"
        "|.*(consent|agree|同意|愿意).*(monitor|监测).*|monitoringconsent"
        "|(doyou|i)?(consent|agree)to(takepart|participate)(in(this|the)study)?|(是否)?(同意|愿意)参[加与](本?研究)?",
    ),
}
_DECORATION = re.compile(r"^q?\d+[.、:_]+|\(.*?\)|(?<![a-z])(what_is|please_enter|your)_|请(填写|输入)|[您你]的?|[\W_]")
_MENTIONS_CONSENT = re.compile("consent|agree|permission|optin|同意|愿意|授权")
_IS_NOT_CONSENT = re.compile("train|训练|complete$|timestamp$")  # another question, or a REDCap form's status


@lru_cache(1024)
def _simplify(heading: str) -> str:
    return _DECORATION.sub("", unicodedata.normalize("NFKC", heading).lower()[:300])


def _find_candidates(field: str, names: Collection[str], labels: Mapping[str, str]) -> list[str]:
    if field in names:
        return [field]
    for pattern in HEADINGS[field]:
        candidates = [
            name
            for name in dict.fromkeys(names)
            for key in {_simplify(name), _simplify(labels.get(name, ""))}
            if re.fullmatch(pattern, key) and not _IS_NOT_CONSENT.search(key)
        ]
        if candidates:
            return list(dict.fromkeys(candidates))
    return []


def count_fields(names: Sequence[str], overrides: Mapping[str, str]) -> int:
    """Return the number of fields that have a column in `names`."""
    return sum(
        bool(overrides[field] in names if overrides.get(field) else _find_candidates(field, names, {}))
        for field in HEADINGS
    )


def _reject_misspellings(unread: Collection[str], unmapped_fields: Collection[str]) -> None:
    """To ignore a misspelt consent_until would be to monitor without consent."""
    fields = {field.removeprefix("consent_"): field for field in unmapped_fields if field != "consent"}
    for name in unread:
        prefix, _, rest = name.partition("_")
        has_prefix = bool(get_close_matches(prefix, ["consent"], 1, 0.72))
        same_kind = [key for key, field in fields.items() if field.startswith("consent_") == has_prefix]
        for key in get_close_matches(rest if has_prefix else name, same_kind, 1, 0.72):
            raise InputError(
                f"it has the unknown column {name}. Rename it to {fields[key]}, "
                f"or add --column {fields[key]}= if it is something else"
            )


def map_columns(names: Sequence[str], labels: Mapping[str, str], overrides: Mapping[str, str]) -> dict[str, str]:
    """Return {field: column name}. `labels` has a survey's question for each name; `overrides` is `--column`."""
    columns = {field: name for field, name in overrides.items() if name}
    for field in HEADINGS:
        if field in overrides:
            continue
        # --column consent_ref=HEADER may name the user's column too.
        taken = {name for other, name in columns.items() if (other, field) != ("consent_ref", "user")}
        candidates = _find_candidates(field, [name for name in names if name not in taken], labels)
        if len(candidates) > 1:
            raise InputError(
                f"{' and '.join(candidates)} could each be {field}. Choose one, as in --column {field}={candidates[0]}"
            )
        if candidates:
            columns[field] = candidates[0]
    listing = f"Its columns are {', '.join(filter(None, names))}"
    for field, name in columns.items():
        if name not in names:
            raise InputError(f"it has no column {name} for --column {field}. {listing}")
        if names.count(name) > 1:
            raise InputError(f"it has the column {name} twice. Remove one")
    missing = [field for field in REQUIRED if field not in columns]
    missing += [] if columns.keys() & {"reddit", "weibo"} else ["reddit or weibo"]
    if missing:
        raise InputError(
            f"it lacks the column {' and '.join(missing)}. Add it, or name it with --column "
            f"{missing[0].split()[0]}=HEADER. {listing}"
        )
    _reject_misspellings(list_unread(names, columns), HEADINGS.keys() - columns.keys() - overrides.keys())
    return columns


def list_unread(names: Sequence[str], columns: Mapping[str, str]) -> list[str]:
    return [name for name in dict.fromkeys(names) if name and name not in columns.values()]


def may_ask_consent(name: str, label: str) -> bool:
    keys = (_simplify(name), _simplify(label))
    return any(map(_MENTIONS_CONSENT.search, keys)) and not any(map(_IS_NOT_CONSENT.search, keys))
