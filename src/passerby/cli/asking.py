"""Questions to the user, on standard error."""

import sys


def ask(question: str) -> bool:
    return answer_to(f"{question} [y/N]") in ("y", "yes")


def answer_to(question: str) -> str:
    print(question, end=" ", file=sys.stderr, flush=True)
    answer = sys.stdin.readline()
    if not sys.stdin.isatty():
        print(file=sys.stderr)
    return answer.strip().lower()
