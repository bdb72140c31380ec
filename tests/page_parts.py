"""Reading a report's parts back from its HTML."""

import html
import re


def plain(markup):
    return html.unescape(re.sub(r"<[^>]*>", "", markup))


def sections(path):
    return dict(re.findall(r'<section id="(.*?)">(.*?)</section>', path.read_text("utf-8"), re.DOTALL))


def tables(markup):
    return [
        [
            list(map(plain, re.findall(r"<t[hd]\b.*?>(.*?)</t[hd]>", row)))
            for row in re.findall("<tr>.*", table)
        ]
        for table in re.findall(r"<table>.*?</table>", markup, re.DOTALL)
    ]


def sources(markup):
    return [plain(each) for each in re.findall(r'<span class="source.*?">(.*?)</span>', markup)]


def rule_lines(markup):
    return [plain(each) for each in re.findall(r"<code>(.*?)</code>", markup, re.DOTALL)]
