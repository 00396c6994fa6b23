"""A pretended card. The launcher's kernels are built for it as for a real one, and interpreted."""

import contextlib
import ctypes
import functools
import re
import weakref
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest
from ptx_decoder import Program
from ptx_machine import PAGE, WARP, Outcome, run_warp

pytest.importorskip("numba_cuda")
from cuda.bindings import nvjitlink
from engine._kernels.gpu import card, launcher
from numba import cuda
from numba.cuda import codegen, dispatcher
from numba.cuda.cudadrv import devicearray, devices

ARCHITECTURES = {"sm_80": (8, 0, ""), "sm_90": (9, 0, "a")}
HAS_GPU = card.capability() is not None
_MEMORY = 1 << 26  # bytes
_JUNK = 0xA5  # in memory that has not been written


class Build(NamedTuple):
    """A kernel after link-time optimization, with what the assembler says of each thread."""

    ptx: str
    program: Program
    registers: int
    spilled: int  # bytes
    stack: int  # bytes


@functools.cache
def _front_end(kernel, types):
    """Numba's LLVM IR, which serves every architecture."""
    device = SimpleNamespace(compute_capability=(8, 0))
    with (
        mock.patch.object(dispatcher, "get_current_device", return_value=device),
        mock.patch.object(devices, "get_context", return_value=SimpleNamespace(device=device)),
        # Numba makes PTX without LTO just to look for calls, and `Program` refuses any call.
        mock.patch.object(codegen.CUDACodeLibrary, "get_asm_str", return_value=""),
    ):
        return dispatcher._Kernel(kernel.py_func, types, **kernel.targetoptions)


@functools.cache
def _build(compiled, architecture):
    capability = ARCHITECTURES[architecture]
    ptx = compiled.library.get_lto_ptx(capability).rstrip("\0")
    # Numba's linker keeps no log, so the same link is made here with one.
    code = compiled.library.get_ltoir(capability)
    linker = nvjitlink.create(3, ["-lto", f"-arch={architecture}{capability[2]}", "-Xptxas=-v"])
    nvjitlink.add_data(linker, nvjitlink.InputType.LTOIR, code, len(code), "kernel")
    nvjitlink.complete(linker)
    log = bytearray(nvjitlink.get_info_log_size(linker))
    nvjitlink.get_info_log(linker, log)
    nvjitlink.destroy(linker)
    units = b"registers", b"bytes spill stores", b"bytes stack frame"
    return Build(ptx, Program(ptx), *(int(re.search(rb"(\d+) " + unit, log)[1]) for unit in units))


class _Gpu(contextlib.nullcontext):
    compute_capability = 9, 0


class _Pointer:
    """The start of an array in the pretended card's memory."""

    def __init__(self, address):
        self.device_ctypes_pointer = ctypes.c_void_p(address)


class _Pool:
    """An allocation that is only used in slices, so it can be as large as a real card's.

    Each slice gets memory of its own, where an access beyond its end is a fault. So is any access
    to a slice that a later one overlaps.
    """

    def __init__(self, card):
        self._card = card
        self._slices = []

    def view(self, start, stop):
        for first, end, address in self._slices:
            if first < stop and start < end:
                self._card.revoke(address)
        address = self._card.allocate(stop - start)
        self._slices.append((start, stop, address))
        return _Pointer(address)


def resident(kernel):
    return launcher.Resident(kernel.scheme, card.Card())


class Card:
    """It notes launches, allocations and copies, and counts the sectors touched in each array."""

    def __init__(self, architecture, monkeypatch, free=80 << 30):
        self.architecture = architecture
        self.free = free  # bytes
        self.launches = []
        self.pools = []  # the size of each allocation that no array of the host fills
        self.n_tables = 0  # the other allocations
        self.copies = []  # the shape of each array that is copied, either way
        self._memory = np.zeros(_MEMORY, np.uint8)
        self._owners = np.zeros(_MEMORY // PAGE, np.int32)
        self._ends = np.zeros(_MEMORY // PAGE, np.int64)
        self._sectors = np.zeros(_MEMORY // PAGE, np.int64)
        self._allocations = 0
        self._top = PAGE
        self._install(monkeypatch)

    def _install(self, monkeypatch):
        """Take the place of the CUDA driver."""
        stream = SimpleNamespace(synchronize=lambda: None)
        context = SimpleNamespace(get_memory_info=lambda: SimpleNamespace(free=self.free))
        array = devicearray.DeviceNDArray
        monkeypatch.setattr(cuda, "is_available", lambda: True)
        monkeypatch.setattr(cuda, "gpus", [_Gpu()])
        monkeypatch.setattr(cuda, "current_context", lambda: context)
        monkeypatch.setattr(devices._runtime, "ensure_context", contextlib.nullcontext)
        monkeypatch.setattr(cuda, "stream", lambda: stream)
        monkeypatch.setattr(cuda, "device_array", self._pool)
        monkeypatch.setattr(cuda, "to_device", self.to_device)
        monkeypatch.setattr(array, "copy_to_host", lambda *args, stream=0: self._to_host(*args))
        monkeypatch.setattr(array, "copy_to_device", lambda *args, stream: self._fill(*args))
        monkeypatch.setattr(
            dispatcher.CUDADispatcher,
            "__getitem__",
            lambda kernel, grid: functools.partial(self._launch, kernel, grid),
        )

    def sectors(self, array):
        """How many sectors of a device array the warps have touched, access by access."""
        return int(self._sectors[self._owners[address_of(array) // PAGE]])

    def allocate(self, size, content=b""):
        """The address of new memory. A page that belongs to nothing follows it."""
        address = self._top
        pages = -(-size // PAGE)
        self._top += (pages + 1) * PAGE
        self._allocations += 1
        self._owners[address // PAGE :][:pages] = self._allocations
        self._ends[self._allocations] = address + size
        self._memory[address : address + size] = _JUNK
        self._memory[address : address + len(content)] = np.frombuffer(content, np.uint8)
        return address

    def revoke(self, address):
        """Make any later access to an array a fault."""
        self._ends[self._owners[address // PAGE]] = 0

    def _pool(self, size, dtype, stream):
        assert size <= self.free, "out of memory"
        self.pools.append(size)
        self.free -= size
        pool = _Pool(self)
        weakref.finalize(pool, lambda: setattr(self, "free", self.free + size))
        return devicearray.DeviceNDArray((size,), (1,), dtype, gpu_data=pool)

    def to_device(self, source, stream=0):
        self.n_tables += 1
        pointer = _Pointer(self.allocate(source.nbytes))
        array = devicearray.DeviceNDArray(source.shape, source.strides, source.dtype, 0, pointer)
        self._fill(array, source)
        return array

    def _values(self, array):
        """A view of a device array, which is about to be copied."""
        first = address_of(array)
        assert first + array.nbytes <= self._ends[self._owners[first // PAGE]]
        self.copies.append(array.shape)
        return self._memory[first : first + array.nbytes].view(array.dtype).reshape(array.shape)

    def _fill(self, array, source):
        devicearray.check_array_compatibility(array, source)
        self._values(array)[...] = source

    def _to_host(self, array, target=None):
        if target is None:
            return self._values(array).copy()
        devicearray.check_array_compatibility(array, target)
        target[...] = self._values(array)
        return target

    def _launch(self, kernel, grid, *args):
        blocks, block, _, shared = (*grid, 0)[:4]
        compiled = _front_end(kernel, tuple(map(kernel.typeof_pyval, args)))
        build = _build(compiled, self.architecture)
        values = []
        for kind, arg in zip(compiled.argument_types, args, strict=True):
            compiled._prepare_args(kind, arg, 0, [], values)
        self.launches.append(Launched(build, compiled, args, blocks, block, shared))
        self.execute(build.program, values, blocks, block, shared)

    def execute(self, program, values, blocks, block, shared):
        """Run a program with these values of its parameters, a warp at a time."""
        start = np.array(program.initial, np.uint64).view(np.int64).repeat(WARP).reshape(-1, WARP)
        parameters = [variable for variable in program.variables if variable.space == "param"]
        for variable, value in zip(parameters, map(_as_bytes, values), strict=True):
            assert len(value) == variable.size
            start[variable.register] = self.allocate(variable.size, value)
        pool = self.allocate(shared)
        for space, register, size, content in program.variables:
            if space == "local":
                start[register] = [self.allocate(size) for _ in range(WARP)]
            elif space == "shared":
                start[register] = pool
            elif space != "param":
                start[register] = self.allocate(size, content.ljust(size, b"\0"))
        start[program.special["%ntid.x"]] = block
        start[program.special["%nctaid.x"]] = blocks
        start[program.special["%dynamic_smem_size"]] = shared
        for number in range(blocks):
            self._memory[pool : pool + shared] = _JUNK
            for first in range(0, block, WARP):
                registers = start.copy()
                registers[program.special["%ctaid.x"]] = number
                registers[program.special["%tid.x"]] = first + np.arange(WARP)
                lanes = (1 << min(block - first, WARP)) - 1
                memory = self._memory, self._owners, self._ends, self._sectors
                outcome, place = run_warp(program.code, registers, lanes, *memory)
                assert outcome == Outcome.FINISHED, f"{outcome.name} at `{program.source[place]}`"


class Launched(NamedTuple):
    """One launch of a kernel."""

    build: Build
    compiled: object
    args: tuple
    blocks: int
    block: int  # threads
    shared: int  # bytes of a block


def address_of(array):
    return array.device_ctypes_pointer.value


def _as_bytes(value):
    """A parameter, as numba-cuda hands it to the driver."""
    if isinstance(value, int):
        return value.to_bytes(1 if isinstance(value, bool) else 8, "little", signed=value < 0)
    return bytes(value)
