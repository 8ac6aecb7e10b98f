"""The list of toolchains, and how each version would run here."""

from typing import Any

from rich.console import Console


def _how(version: dict[str, Any]) -> str:
    if version["obstacle"]:
        return f"unavailable: {version['obstacle']}"
    if version["executor"] == "simulated":
        return ": ".join(filter(None, ["simulated", version["not_real_because"]]))
    if version["installed"]:
        return f"{version['executor']}, installed"
    size = f" ({version['download_mb']:,} MB)" if version["download_mb"] else ""
    return f"{version['executor']}, installs on first use{size}"


def _devices(survey: dict[str, Any]) -> str:
    kinds = (
        [f"emulator for {', '.join(targets)}"] if (targets := survey["emulated_targets"]) else []
    )
    if runner := survey["runner"]:
        kinds.append(
            "a board" + (", by a runner that is untried on one" if not runner["tried"] else "")
        )
    return "; ".join(kinds)


def print_surveys(console: Console, surveys: list[dict[str, Any]]) -> None:
    for each in surveys:
        console.print(f"{each['name']}: {each['title']}", style="bold")
        if not each["tried"]:
            console.print(
                "  Its driver has not been run against the vendor's software.", style="yellow"
            )
        if each["on_request"]:
            console.print("  It is used once you name it with -t, or have installed it.")
        if each["note"]:
            console.print(f"  {each['note']}", soft_wrap=True)
        by_precisions: dict[str, list[str]] = {}
        for target, precisions in each["targets"].items():
            name = f"{target} (default)" if target == each["default_target"] else target
            by_precisions.setdefault(", ".join(precisions), []).append(name)
        for precisions, targets in by_precisions.items():
            console.print(f"  targets in {precisions}: {', '.join(targets)}", soft_wrap=True)
        if each["options"]:
            listed = (f"{key} ({option.type})" for key, option in each["options"].items())
            console.print(f"  options: {', '.join(listed)}", soft_wrap=True)
        if devices := _devices(each):
            console.print(f"  --device: {devices}", soft_wrap=True)
        width = max(len(version["version"]) for version in each["versions"])
        for version in each["versions"]:
            console.print(f"  {version['version']:<{width}}  {_how(version)}", soft_wrap=True)
        console.print()
