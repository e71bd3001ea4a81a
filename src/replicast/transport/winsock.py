"""Provides `recvmsg` and `sendmsg` on Windows, where Python's sockets have neither."""

import ctypes
import functools
import socket
import struct
import sys
import uuid
from collections.abc import Sequence
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_ulong, c_void_p
from typing import Any

assert sys.platform == "win32"

SIO_GET_EXTENSION_FUNCTION_POINTER = 0xC8000006
WSAID_WSARECVMSG = uuid.UUID("f689d7c8-6f1f-436b-8a53-e54fe351c322").bytes_le
HEADER = struct.Struct("Nii")  # WSACMSGHDR: length, level, type
ALIGNMENT = ctypes.sizeof(c_size_t)
NAME_BYTES = 28  # a sockaddr_in6
DATA_BYTES = 2048
CONTROL_BYTES = 128


class _Buffer(ctypes.Structure):
    """Mirrors Winsock's WSABUF structure, which points to a buffer and gives its size."""

    _fields_ = (("size", c_ulong), ("data", c_char_p))


class _Message(ctypes.Structure):
    """Mirrors Winsock's WSAMSG structure, which holds a datagram and its control data."""

    _fields_ = (
        ("name", c_char_p),
        ("name_size", c_int),
        ("buffers", POINTER(_Buffer)),
        ("buffer_count", c_ulong),
        ("control", _Buffer),
        ("flags", c_ulong),
    )


def _function(*arguments: Any) -> Any:
    """The type of a Winsock call on a socket. The last two arguments are for overlapped I/O."""
    return ctypes.WINFUNCTYPE(c_int, c_size_t, *arguments, c_void_p, c_void_p, use_last_error=True)


_library = ctypes.WinDLL("ws2_32")
_COUNT = POINTER(c_ulong)
_ioctl = _function(c_ulong, c_char_p, c_ulong, c_void_p, c_ulong, _COUNT)(("WSAIoctl", _library))
_send = _function(POINTER(_Message), c_ulong, _COUNT)(("WSASendMsg", _library))
_Receive = _function(POINTER(_Message), _COUNT)


class MessageSocket(socket.socket):
    """A UDP socket with as much of `recvmsg` and `sendmsg` as one control message needs."""

    def __init__(self, family: int, kind: int) -> None:
        super().__init__(family, kind)
        self._count, function = c_ulong(), c_void_p()
        request = SIO_GET_EXTENSION_FUNCTION_POINTER, WSAID_WSARECVMSG, len(WSAID_WSARECVMSG)
        answer = byref(function), ctypes.sizeof(function), self._count
        if _ioctl(self.fileno(), *request, *answer, None, None):
            raise ctypes.WinError(ctypes.get_last_error())
        self._receive = _Receive(function.value)
        memory = [ctypes.create_string_buffer(n) for n in (NAME_BYTES, DATA_BYTES, CONTROL_BYTES)]
        self._name, self._data, self._control = (memoryview(each).cast("B") for each in memory)
        name, data, control = (ctypes.cast(each, c_char_p) for each in memory)
        buffers = ctypes.pointer(_Buffer(DATA_BYTES, data))
        self._incoming = _Message(name, NAME_BYTES, buffers, 1, _Buffer(CONTROL_BYTES, control))
        self._payload = _Buffer()
        self._outgoing = _Message(None, 0, ctypes.pointer(self._payload), 1)

    def recvmsg(self, size: int, control_size: int) -> tuple[bytes, list[Any], int, Any]:
        """Return a datagram, a list with its first control message, its flags and its source."""
        message, controls = self._incoming, []
        message.name_size, message.control.size, message.flags = NAME_BYTES, control_size, 0
        if self._receive(self.fileno(), message, self._count, None, None):
            raise ctypes.WinError(ctypes.get_last_error())
        if message.control.size >= HEADER.size:
            end, level, kind = HEADER.unpack_from(self._control)
            controls.append((level, kind, bytes(self._control[HEADER.size : end])))
        data = bytes(self._data[: min(size, self._count.value)])
        return data, controls, message.flags, _unpack_name(bytes(self._name[: message.name_size]))

    def sendmsg(self, buffers: Sequence[bytes], controls: Any, flags: int, to: Any) -> int:
        """Send one buffer with one control message, and return the bytes sent."""
        (data,), message = buffers, self._outgoing
        name, control = _pack_name(to), _pack_control(*controls[0])
        self._payload.size, self._payload.data = len(data), data
        message.name, message.name_size = name, len(name)
        message.control.size, message.control.data = len(control), control
        if _send(self.fileno(), message, flags, self._count, None, None):
            raise ctypes.WinError(ctypes.get_last_error())
        return len(data)


@functools.lru_cache(maxsize=256)
def _pack_control(level: int, kind: int, data: bytes) -> bytes:
    padding = bytes(-len(data) % ALIGNMENT)
    return HEADER.pack(HEADER.size + len(data), level, kind) + data + padding


@functools.lru_cache(maxsize=4096)
def _pack_name(address: tuple[Any, ...]) -> bytes:
    """Convert a Python socket address to the bytes of a sockaddr_in or sockaddr_in6."""
    host, port = address[:2]
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    start = family.to_bytes(2, "little") + port.to_bytes(2, "big")
    ip = socket.inet_pton(family, host.partition("%")[0])
    if family == socket.AF_INET:
        return bytes(start + ip + bytes(8))
    scope = address[3] if len(address) > 2 else 0
    return bytes(start + bytes(4) + ip + scope.to_bytes(4, "little"))


@functools.lru_cache(maxsize=4096)
def _unpack_name(name: bytes) -> tuple[Any, ...]:
    """Convert the bytes of a sockaddr_in or sockaddr_in6 to a Python socket address."""
    port = int.from_bytes(name[2:4], "big")
    if int.from_bytes(name[:2], "little") == socket.AF_INET:
        return socket.inet_ntop(socket.AF_INET, name[4:8]), port
    scope = int.from_bytes(name[24:28], "little")
    return socket.inet_ntop(socket.AF_INET6, name[8:24]), port, 0, scope
