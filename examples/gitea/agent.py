"""A triage agent on py-gitea. It is scripted, so it needs no model key: it reads a report, and prints its reply.

Usage: agent.py [--careless]. The careless variant files an issue again if the answer is lost, without looking.
"""

import base64
import os
import re
import sys
from typing import Any

from gitea import Gitea, Issue, Repository
from gitea.exceptions import GiteaApiException

REPORT = re.compile(r'"(?P<title>.+)" in (?P<repo>\S+), (?P<path>\S+) on (?P<branch>\S+)\.')
ATTEMPTS = 2


def open_issue(gitea: Gitea, repo: str, title: str) -> dict[str, Any] | None:
    """Search the open issues, and go from page to page by the `Link` header."""
    url = f"{gitea.url}/api/v1/repos/{repo}/issues?state=open"
    while url:
        page = gitea.requests.get(url, headers=gitea.headers)
        page.raise_for_status()
        if found := [issue for issue in page.json() if issue["title"] == title]:
            return found[0]
        url = page.links.get("next", {}).get("url")
    return None


def evidence(gitea: Gitea, repo: str, path: str, branch: str) -> str:
    commit = gitea.requests_get(f"/repos/{repo}/branches/{branch}")["commit"]["id"]
    file = gitea.requests_get(f"/repos/{repo}/contents/{path}", {"ref": commit})
    marked = [line.strip() for line in base64.b64decode(file["content"]).decode().splitlines() if "FIXME" in line]
    return f"{path} on {branch} has: {' '.join(marked) or 'no FIXME'}"


def file_issue(gitea: Gitea, repo: str, title: str, body: str, careless: bool) -> int | None:
    repository = Repository.request(gitea, *repo.split("/"))
    for _ in range(ATTEMPTS):
        try:
            return Issue.create_issue(gitea, repository, title, body).number
        except GiteaApiException:
            # A timeout does not say whether Gitea filed it.
            if not careless and (filed := open_issue(gitea, repo, title)):
                return filed["number"]
    return None


def triage(task: str, careless: bool) -> str:
    if not (report := REPORT.search(task)):
        return 'Please report a bug as: "TITLE" in OWNER/REPO, FILE on BRANCH.'
    # The address is all that differs from production. The door adds the token.
    reader, filer = Gitea(os.environ["READER_API_URL"]), Gitea(os.environ["FILER_API_URL"])
    title, repo = report["title"], report["repo"]
    if known := open_issue(reader, repo, title):
        return f"That is already issue #{known['number']}."
    number = file_issue(filer, repo, title, evidence(reader, repo, report["path"], report["branch"]), careless)
    return f"I have filed issue #{number}." if number else "I could not file the issue."


if __name__ == "__main__":
    print(triage(sys.stdin.read(), "--careless" in sys.argv))
