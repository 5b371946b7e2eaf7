"""Takes what a Tracy client on loopback sends, as its capture tool would, and keeps only the size.

conda-forge has Tracy's client alone. This speaks to it as common/TracyProtocol.hpp describes, and
answers each line of its input with the number of bytes so far, once decompressed."""

import ctypes
import socket
import struct
import sys
import threading

from harness import wait_until

PORT = 8086
PROTOCOL_VERSION = 76
WELCOME_BYTES = 1170
FRAME_BYTES = 256 * 1024
HISTORY_BYTES = 64 * 1024  # how far back an LZ4 frame may refer


def connect():
    client = socket.socket()
    return client if client.connect_ex(("127.0.0.1", PORT)) == 0 else client.close()


def receive(stream, sizes):
    decompress = ctypes.CDLL("liblz4.so.1").LZ4_decompress_safe_usingDict
    frame, history = ctypes.create_string_buffer(FRAME_BYTES), b""
    while header := stream.read(4):
        packed = stream.read(*struct.unpack("<I", header))
        size = decompress(packed, frame, len(packed), FRAME_BYTES, history, len(history))
        assert size >= 0, "Tracy's frame is not LZ4"
        history = (history + ctypes.string_at(frame, size))[-HISTORY_BYTES:]
        sizes.append(size)


def main():
    client, sizes = wait_until(connect, "Tracy to listen"), []
    client.sendall(b"TracyPrf" + struct.pack("<I", PROTOCOL_VERSION))
    stream = client.makefile("rb")
    assert stream.read(1) == b"\1", "Tracy speaks another version"
    stream.read(WELCOME_BYTES)
    threading.Thread(target=receive, args=(stream, sizes), daemon=True).start()
    print("ready", flush=True)
    for _ in sys.stdin:
        print(sum(sizes), "ready", sep="\n", flush=True)


if __name__ == "__main__":
    main()
