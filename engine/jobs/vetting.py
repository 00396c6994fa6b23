"""The tests that a user's own code must pass before a job relies on it."""

from engine.chains.base import Chain
from engine.chains.protocols import Unverified, direct_draw
from engine.chains.starts import Start
from engine.jobs import false_meetings, marginal_test, stationary_test
from engine.jobs.job import Job


def require_valid(job: Job, max_steps: int | None) -> None:
    """Refuse a coupling that is seen to be wrong. A lone start stands in both places of `job`."""
    chain = job.chain
    if not isinstance(chain, Unverified):
        return

    def examine() -> None:
        if job.scope == "start":  # two copies that never move would seem to have mixed at once
            chain.require_move(job.starts[0])
        if not chain.is_always_valid(job.coupling):
            evidence = marginal_test.quick_check(job, max_steps)
            if evidence:
                chain.blame_coupling()
                raise ValueError(
                    "coupled_step is not a coupling of step, so it bounds nothing: "
                    f"{evidence[0]}. engine.check_coupling shows more."
                )
        false_meetings.require_true_meetings(job, max_steps)

    chain.remember(("vetted", job.identity, max_steps), examine)


def tested_draw(chain: Chain) -> Start | None:
    """Return the chain's direct stationary draw, if any, unless its steps change that law."""
    start = direct_draw(chain)
    if start is not None and isinstance(chain, Unverified):
        key = "drift", chain.update_work
        if drift := chain.remember(key, lambda: stationary_test.drift(chain, start)):
            raise ValueError(
                f"stationary= does not draw from a law that step preserves: {drift}. Mend it, or "
                'leave it out and pass lag="auto" for an estimate.'
            )
    return start
