"""Search results as a table, JSON or CSV."""

from typing import TYPE_CHECKING, Any

from passerby.cli.output import print_csv, print_json, print_table, printable

if TYPE_CHECKING:
    from passerby.search.searching import Result

SAME_ID = {True: "same", False: "other", None: ""}


def print_results_json(results: list["Result"]) -> None:
    print_json(
        [{"query": r.query, "confident": r.confident, "matches": r.matches} for r in results]
    )


def print_results_csv(results: list["Result"]) -> None:
    rows = [
        {"query": result.query, "rank": rank} | match
        for result in results
        for rank, match in enumerate(result.matches, start=1)
    ]
    print_csv(rows, ["query", "rank", "source", "score"])


def print_results_table(results: list["Result"]) -> None:
    for result in results:
        print(f"{printable(result.query)}: {_verdict(result.matches, result.confident)}")
        rows = [_row(rank, match) for rank, match in enumerate(result.matches, start=1)]
        if rows:
            columns = [column for column in rows[0] if any(row[column] for row in rows)]
            print_table([columns, *([row[column] or "" for column in columns] for row in rows)])
        print()


def _verdict(matches: list[dict[str, Any]], confident: int) -> str:
    if not matches:
        return "no confident match; no sighting is there to compare with"
    if matches[0]["threshold"] is None:
        return (
            "too few people to judge by, and the model has no threshold (see `passerby calibrate`)"
        )
    count = f"{confident:,} confident matches" if confident > 1 else "1 confident match"
    verdict = count if confident else "no confident match"
    if hidden := confident - sum(match["confident"] for match in matches):
        verdict += f", {hidden:,} of them past --top"
    doubts = {match.get("doubt") for match in matches}
    return f"{verdict}, as {doubts.pop()}" if len(doubts) == 1 and all(doubts) else verdict


def _confidence(match: dict[str, Any]) -> str:
    if match["doubt"]:
        return f"no: {match['doubt']}"
    return "yes" if match["confident"] else "not sure" if match["possible"] else ""


def _row(rank: int, match: dict[str, Any]) -> dict[str, Any]:
    return {
        "rank": rank,
        "likeness": f"{match['likeness']:.3f}",
        "confident": _confidence(match),
        "id in name": SAME_ID[match["same_id"]],
        "sighting": match.get("id"),
        "camera": match.get("camera"),
        "time": match.get("time", "")[:19].replace("T", " "),
        "label": match.get("label"),
        "frame": match.get("frame"),
        "source": match["source"],
    }
