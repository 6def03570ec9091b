"""Weibo's ids and texts, whichever tool saved them."""

import html
import re
import string
import unicodedata
from datetime import UTC, datetime, timedelta, timezone
from functools import reduce

from monitor.errors import InputError
from monitor.sources.post import Accounts, Post, storable

BASE62 = string.digits + string.ascii_lowercase + string.ascii_uppercase
BEIJING = timezone(timedelta(hours=8))
ID_EPOCH = 515483463
MID_DIGITS = 16
TIMED_IDS_SINCE = datetime(2011, 8, 1, tzinfo=UTC)  # earlier ids hold no time
STOCK_TEXTS = {"转发微博", "轉發微博", "快转微博", "转发", "Repost", "分享图片", "分享圖片", "分享视频"}

_HANDLE = re.compile(
    r"(?:(?:https?://)?(?:\w+\.)?weibo\.(?:com|cn)/(?:u/|profile/|p/(?:100505|100306|103505))?)?([0-9]{5,12})(?:\.0|[/?#].*)?",
    re.I,
)
_UID = re.compile(r"(?<![0-9])[0-9]{5,12}(?![0-9])")
_GROUPING = re.compile(r"(?<=[0-9])[,. ](?=[0-9]{3}(?![0-9]))")
_MID = re.compile(r"[1-9][0-9]{15}")
_BID = re.compile(r"[0-9a-zA-Z]{9}")
_ROUNDED = re.compile(r"[1-9][0-9]*(?:[.,][0-9]+)?(?:E\+?15)?", re.I)
_LINK_UID = re.compile(r"weibo\.c(?:om|n)/([0-9]{5,12})/")
_LINK_ID = re.compile(r"weibo\.c(?:om|n)/(?:detail|status)/([0-9]{16})\b")
_URL = r"(?:https?://[!-~]{1,200}|O?网页链接)"
# A repost chain starts with a nickname and a colon, unless the post was cut inside the nickname.
_CHAIN = re.compile(r"//\s?@[^\s:：，。！？]{0,30}(?:\s?[:：]|\s?(?:\.\.\.|…)\s*(?:展开)?全文|\s*$)")
_CUT = re.compile(rf"(?:\.\.\.|…)\s*(?:展开)?全文(?:[:：]\s*{_URL}?)?$")
# Each must match a whole text, because a person's post can start with the same words.
_NOTICES = (
    "(?:抱歉，)?此微博已被(?:作者)?删除",
    "抱歉，由于作者设置，你暂时没有这条微博的查看权限哦?",
    "抱歉，作者已设置仅展示半年内微博，此微博已不可见",
    "该账号因(?:被投诉)?违反(?:相关)?(?:法律法规和?)?(?:《微博社区公约》)?的?(?:相关规定)?，现已无法查看",
    "该账号因用户自行申请关闭，现已无法查看",
)
_NOTICE = re.compile(rf"(?:{'|'.join(_NOTICES)})。?\s*(?:查看帮助[:：]?\s*|如需帮助，请联系客服。?\s*)?{_URL}?")
# Only the tags that Weibo writes, with well-formed attributes, so that a typed `<` deletes nothing.
_TAG = re.compile(r"""<(/?(?:a|br|span|img|em|p))((?:\s+[\w-]+=(?:"[^"<]*"|'[^'<]*'|[^\s<>"']+))*+)\s*/?>""", re.ASCII)
_EMOTICON = re.compile(r"""alt=["']?(\[[^\]]*\])""")
_SPIDER_REPOST = re.compile(r"(?:^|\n)\s?(转发理由|原始用户|转发内容)[:：]")
_SPIDER_FURNITURE = re.compile(r"(?:\[组图共\d+张\]|(?<=\s)(?:原图|显示地图))\s{0,9}$")


def handle(typed: str) -> str:
    """From a uid or a profile link."""
    if found := _HANDLE.fullmatch(_GROUPING.sub("", unicodedata.normalize("NFKC", typed))):
        return found[1]
    raise InputError("is not a Weibo uid. Give all the digits of weibo.com/u/NUMBER, in a cell formatted as text")


def _from_bid(bid: str) -> str:
    groups = [reduce(lambda n, digit: n * 62 + BASE62.index(digit), part, 0) for part in (bid[:1], bid[1:5], bid[5:])]
    return f"{groups[0]}{groups[1]:07}{groups[2]:07}"


def post_id(cell: str, bid: str) -> str:
    """The decimal id. A spreadsheet keeps 15 of its 16 digits at best, and then it is rebuilt from the bid."""
    mid, bid = cell.strip().lstrip("'"), bid.strip()
    if _MID.fullmatch(mid) and (mid != cell or not mid.endswith("0")):  # the crawler's tab kept it as text
        return mid
    rebuilt = _from_bid(bid) if _BID.fullmatch(bid) else ""
    if _MID.fullmatch(rebuilt):
        digits = re.sub(r"(?i)E.*|\D", "", mid)
        # Any other digits would mean that the bid is what was damaged.
        if not _ROUNDED.fullmatch(mid) or abs(int(digits[:16].ljust(16, "0")) - int(rebuilt)) < 10 ** (
            16 - len(digits[:16].rstrip("0"))
        ):
            return rebuilt
    raise InputError("its id is damaged, as by a spreadsheet program, and its bid cannot restore it")


def exact_id(mid: str, bid: object) -> str:
    """From JSON, where no spreadsheet program has been at it."""
    return post_id(f"{mid}\t", str(bid or ""))


def created_at(mid: str) -> datetime:
    return datetime.fromtimestamp((int(mid) >> 22) + ID_EPOCH, UTC)


def find_link_uid(link: str) -> str:
    return match[1] if (match := _LINK_UID.search(link)) else ""


def find_link_id(link: str) -> str:
    return match[1] if (match := _LINK_ID.search(link)) else ""


def _replace_tag(tag: re.Match[str]) -> str:
    if tag[1] in ("br", "/p"):
        return "\n"
    return emoticon[1] if tag[1] == "img" and (emoticon := _EMOTICON.search(tag[2])) else ""


def strip_html(raw: str) -> str:
    """Convert Weibo's HTML to text, with emoticons as [name]. A text without tags is returned unchanged."""
    text, tag_count = _TAG.subn(_replace_tag, raw) if "<" in raw else (raw, 0)
    return html.unescape(text) if tag_count else raw


def strip_spider_markup(cell: str) -> str:
    """weiboSpider writes a repost as labelled parts, of which only the reason for reposting is the person's."""
    if _SPIDER_REPOST.match(cell):
        parts = _SPIDER_REPOST.split(cell)
        if "转发理由" in parts:
            cell = parts[parts.index("转发理由") + 1]
        elif len(parts) > 3:  # one label alone is the person's own text
            cell = ""
    for _ in range(3):
        cell = _SPIDER_FURNITURE.sub("", cell)
    return "" if cell.strip() == "无" else cell.replace("\xa0", " ")


def own_text(raw: str) -> tuple[str, bool]:
    """Return the person's own words, and whether they arrived cut."""
    text = storable(strip_html(raw)).replace("\u200b", "").replace("\r\n", "\n")
    text, cut_count = _CUT.subn("", _CHAIN.split(text, maxsplit=1)[0].strip())
    return ("" if text in STOCK_TEXTS or _NOTICE.fullmatch(text) else text.strip()), bool(cut_count)


def post(mid: str, author: str, raw: str) -> Post:
    return Post("weibo", mid, author, created_at(mid), *own_text(raw))


def file_author(file_stem: str, owner: Accounts | None) -> str:
    """For a file whose rows name no author."""
    named = _UID.search(file_stem)
    if owner is None:
        if not named:
            raise InputError("its name does not say whose posts these are. Name it UID.csv, or give --user")
        return named[0]
    surely_uid = named and (named[0] == file_stem or len(named[0]) == 10)  # and not a date
    if "weibo" not in owner or (surely_uid and owner["weibo"] not in _UID.findall(file_stem)):
        raise InputError("it is not of the Weibo account that --user is enrolled with. Check the file and the user")
    return owner["weibo"]
