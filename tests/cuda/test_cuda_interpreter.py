"""The interpreter notices what a card would fault on, and counts sectors as a card moves them."""

import numpy as np
import pytest
from pretend import Card, address_of
from ptx_decoder import Program

# Thread i writes i at byte i * stride. Odd threads first take a detour, and must be waited for.
SCATTER = """
.visible .entry scatter(.param .u64 first, .param .u64 stride) {
    .reg .pred %odd;
    .reg .b32 %r<2>;
    .reg .b64 %rd<3>;
    mov.u32 %r0, %tid.x;
    and.b32 %r1, %r0, 1;
    setp.ne.u32 %odd, %r1, 0;
    @%odd bra $detour;
$write:
    ld.param.u64 %rd0, [first];
    ld.param.u64 %rd1, [stride];
    cvt.u64.u32 %rd2, %r0;
    mad.lo.s64 %rd0, %rd2, %rd1, %rd0;
    st.global.u32 [%rd0], %r0;
    ret;
$detour:
    bra.uni $write;
}
"""


def scatter(card, stride):
    array = card.to_device(np.zeros(256, np.uint32))
    card.execute(Program(SCATTER), [address_of(array), stride], blocks=1, block=32, shared=0)
    return array


@pytest.mark.parametrize("stride", [4, 8, 32])
def test_sectors_are_counted_for_the_whole_warp(stride, monkeypatch):
    card = Card("sm_90", monkeypatch)
    array = scatter(card, stride)
    assert array.copy_to_host()[:: stride // 4][:32].tolist() == list(range(32))
    assert card.sectors(array) == stride


@pytest.mark.parametrize(("stride", "fault"), [(2, "MISALIGNED"), (36, "OUT_OF_BOUNDS")])
def test_a_bad_access_is_a_fault(stride, fault, monkeypatch):
    with pytest.raises(AssertionError, match=f"{fault} at `st.global"):
        scatter(Card("sm_90", monkeypatch), stride)


def test_an_unknown_instruction_is_refused():
    with pytest.raises(NotImplementedError, match="vote"):
        Program(SCATTER.replace("and.b32", "vote.b32"))
