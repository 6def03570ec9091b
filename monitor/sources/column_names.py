"""The one table of column names, as `tables.names` normalises them. Support for a new tool is added here."""

import re

from monitor.errors import InputError
from monitor.sources import tables

# Within a group, earlier names take precedence unless `columns.py` reports a conflict between them.
_GROUPS = {
    "account": "account 账号",
    "author_name": "author author.name author_name redditor handle username user_name 作者",
    "author_uid": "uid user_id userid author_id user.idstr user.id user._id comment_user._id 用户id 用户uid 微博uid",
    "participant": "user",
    "comment_author": "comment_author comment_author_name comment_username comment_user commenter 评论用户id",
    "submission_author": "post_author submission_author thread_author",
    "id": "idstr mid note_id 微博id id 帖子id _id",
    "comment_id": "comment_id commentid comm_id 评论id",
    "submission_id": "post_id postid submission_id thread_id",  # beside another id, the thread's
    "parent_id": "link_id parent_id parentid parent",  # only a comment has one
    "comment_marker": "is_submitter depth controversiality link_title link_author",  # only a comment has these
    "bid": "bid mblogid",
    "link": "permalink note_url url",
    "kind": "type kind _type post_type record_type",
    "utc_time": "created_utc time_utc created_at_utc timestamp_utc datetime_utc date_utc",
    "creation_time": """created_at created createdat create_date_time create_time created_time created_date
        creation_date creation_time date_created posted_at date_posted publish_time published_at 完整日期 发布时间
        publish_date 发布日期""",
    "other_time": "unix_timestamp datetime date_time timestamp time date 时间 日期",
    "comment_time": """comment_created_utc comment_created comment_created_at comment_timestamp comment_time
        comment_date comm_date 评论时间""",
    "submission_time": """post_created_utc post_created post_created_at post_timestamp post_time post_date
        submission_created_utc submission_created submission_time submission_date""",
    "edit_time": "edited edited_utc edited_at edited_on edit_time edit_at 编辑时间",
    "title": "title 标题",
    "submission_title": "post_title submission_title thread_title",
    "full_text": "longtext.longtextcontent full_text text_raw",  # supersedes the other text of its row
    "text": "text body content post 正文 内容 微博正文 微博内容",
    "comment_text": "comment_text comment_body comment_content comment 评论内容",
    "submission_text": """selftext self_text post_text post_body post_content post_selftext submission_text
        submission_body submission_selftext""",
    "platform": "platform 平台",
}
GROUPS = {group: tuple(names.split()) for group, names in _GROUPS.items()}

# The fields that `--column` can set, each with the groups that it replaces.
FIELDS = {
    "author": ("account", "author_name", "author_uid", "participant", "comment_author", "submission_author"),
    "id": ("id", "comment_id", "submission_id"),
    "thread_id": (),
    "time": ("utc_time", "creation_time", "other_time", "comment_time", "submission_time"),
    "edit_time": ("edit_time",),
    "title": ("title", "submission_title"),
    "text": ("text", "full_text", "comment_text", "submission_text"),
    "platform": ("platform",),
}
FIELD_ALIASES = {"account": "author", "post_id": "id", "thread": "thread_id", "edited": "edit_time", "body": "text"}
FIELD_NAMES = {field: {name for group in groups for name in GROUPS[group]} for field, groups in FIELDS.items()}
TEXT_AND_TITLE_NAMES = FIELD_NAMES["text"] | FIELD_NAMES["title"]
KNOWN_NAMES = {name for names in GROUPS.values() for name in names}

WEIBO_RECORD_KEY = "_weibo"  # marks the records of a JSON list called "weibo"

# Any one of these identifies the platform.
REDDIT_MARKERS = {
    "subreddit",
    "subreddit_id",
    "selftext",
    "self_text",
    "link_id",
    "comms_num",
    "num_comments",
    "total_comments",
    "golds",
}
WEIBO_MARKERS = {
    *"bid mblogid note_id 微博id 头条文章url 原始图片url idstr attitudes_count publish_tool".split(),  # noqa: SIM905
    WEIBO_RECORD_KEY,
}
# weibo-crawler's comments and reposts name their authors, who are other people, by nickname only.
OTHER_PEOPLE_COLUMNS = {"weibo_id", "user_screen_name"}
PROFILE_MARKERS = {"粉丝数", "关注数", "followers_count", "followers", "fans", "follower_id"}

TEXT_NAME = re.compile(r"text|body|content|message|caption|正文|内容|文本")
AUTHOR_NAME = re.compile(r"author|user|nick|screen_name|poster|writer|sender|participant|昵称|作者|用户|博主")
TIME_NAME = re.compile(r"time|date|created|posted|when|时间|日期")
# Metadata and other people's text, which are not reported as unread.
METADATA_NAME = re.compile(
    r"""flair|html|url|link|reason|location|place|source|tool|topic|keyword|nick|screen_name|at_users|category|color
    |(?:^|_)(?:id|ip|type|count|length|len|media)$|^(?:is|retweet|parent|subreddit|user|author|_meta)(?:[_.]|$)
    |^源|^是否|数$|位置|工具|来源|话题|昵称|日期|时间|[@特]用户""",
    re.VERBOSE,
)


def parse_overrides(options: tuple[str, ...]) -> dict[str, str]:
    """Parse the `--column` options of `ingest` into {field: header}."""
    parsed = tables.parse_column_options(options, [*FIELDS, *FIELD_ALIASES])
    overrides = {FIELD_ALIASES.get(field, field): header for field, header in parsed.items()}
    if len(overrides) < len(parsed):
        raise InputError(f"--column sets one field under two names; got {', '.join(parsed)}. Remove one.")
    return overrides
