"""What a chain's report says of a goal: the chance of reaching it, the time that takes, and each state's credit."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from oddsmith._base.wording import amount, rate, whole_percent
from oddsmith._present.document import Block, Figure, TextTable
from oddsmith._present.models.chain_report import Report, state_name
from oddsmith._present.models.chain_times import in_steps, in_time
from oddsmith._present.phrases import largest, named


def goal_sentences(found: Report) -> list[str]:
    if "reach" not in found:
        return []
    start = found["reach"]["from_start"]
    goal = named(found["to"])
    if not start["probability"]:
        return [f"No sequence can reach {goal}."]
    taken = in_steps(found, start["time"])
    if "elapsed" in start:
        taken += f" and {in_time(found, start['elapsed'])}"
    chance = f"the probability of ever reaching {goal}"
    if share := found["reach"].get("stopped"):
        sentences = [
            f"{whole_percent(share)} of the sequences stop where they could still reach {goal}. This chain cannot "
            f"allow for that: give --end (end=True) if they have finished. Only if none ever stopped would {chance} be "
            f"{rate(start['probability'])}, and those that got there would then take {taken} on average."
        ]
    else:
        sentences = [
            f"From the start, {chance} is {rate(start['probability'])}. On average, those that get there take {taken}."
        ]
    if channels := _channels(found):
        first = channels[0]
        lost = f"{rate(first['effect'])} of them would be lost{goal_proviso(found)}"
        sentences.append(f"Without {named(first['state'])}, {lost}.")
    return sentences


def goal_proviso(found: Report) -> str:
    """Return what to add to a heading whose numbers take sequences that stopped to go on."""
    return ", if no sequence ever stopped" if "stopped" in found["reach"] else ""


def _channels(found: Report) -> list[dict[str, Any]]:
    return [own for own in found.get("removal_effects", ()) if own["effect"] > 0]


def _effect_interval(found: Report, channel: Any) -> tuple[float, float] | None:
    ends = found.get("intervals", {}).get("removal_effects")
    return None if ends is None else tuple(ends[found["states"].index(channel)])


def goal_blocks(found: Report, top: int) -> Iterator[Block]:
    if sentences := goal_sentences(found):
        yield ""
        yield sentences[0]
    if not top or not (channels := _channels(found)):
        return
    yield ""
    some = f", the largest {top:,} of {len(channels):,}" if len(channels) > top else ""
    yield f"Removal effects on reaching {named(found['to'])}{goal_proviso(found)}{some}"
    rows = []
    for own in channels[:top]:
        effect = rate(own["effect"])
        if ends := _effect_interval(found, own["state"]):
            effect += f" ({rate(ends[0])} to {rate(ends[1])})"
        rows.append([state_name(own["state"]), effect, rate(own["share"]), amount(own["credit"])])
    yield TextTable.of(["state", "lost without it", "share of the credit", "credit"], rows)
    total = amount(sum(own["credit"] for own in channels))
    yield f"The {total} sequences that the chain expects to get there are credited in proportion to the effects."


def goal_figures(found: Report, top: int) -> Iterator[Figure]:
    from oddsmith._present.figures.canvas import short
    from oddsmith._present.figures.rows import Row, bars

    if "reach" not in found:
        return
    goal = named(found["to"])
    if channels := _channels(found)[:top]:
        rows = [
            Row(short(own["state"]), 100 * own["effect"], f"{rate(own['effect'])}; credit {amount(own['credit'])}")
            for own in channels
        ]
        caption = (
            f"The share of the sequences that reach {goal} which would be lost if the state led nowhere. One sequence "
            "can pass through several states, so the shares can add up to more than 100%."
        )
        yield Figure(f"What each state contributes{goal_proviso(found)}", caption, bars, rows, "removal effect (%)")
    if found["order"] > 1:
        return
    reach = found["reach"]
    probabilities = np.where(reach["times"] == 0, 0.0, reach["probabilities"])
    shown = largest(found.get("visits", 1.0) * (probabilities > 0), min(top, int(np.count_nonzero(probabilities))))
    rows = []
    for k in sorted(shown, key=lambda k: -probabilities[k]):
        taken = in_time(found, reach["elapsed"][k]) if "elapsed" in reach else in_steps(found, reach["times"][k])
        rows.append(Row(short(found["states"][k]), 100 * probabilities[k], f"{rate(probabilities[k])}; {taken}"))
    if rows:
        caption = "From each state, with how long it takes on average for the sequences that get there."
        title = f"The probability of ever reaching {goal}{goal_proviso(found)}"
        yield Figure(title, caption, bars, rows, "probability (%)")
