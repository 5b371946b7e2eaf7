"""Writes recordings with chosen times, from docs/recording-format.md and none of scopetop's code."""

import struct

MARKER, FUNCTION, ASYNC, INSTANT_KIND, VALUE_KIND = 0, 1, 4, 5, 6
ENTER, LEAVE, PAIR_BEGIN, PAIR_END, ASYNC_BEGIN, ASYNC_END = 1, 2, 9, 10, 11, 12
INSTANT, VALUE, DURATION = 13, 14, 15
HUNDRED_DAYS = 100 * 86400 * 10**9
EPOCH = 1_700_000_000 * 10**9
NASTY = [
    b'say "hi"\\',
    b"\x1b[2Jwiped",
    b"bad\xff",
    b"cut\xe2\x82",
    b"a;b c",
    b"two\nlines",
    b"</script><b>",
    b"=SUM(A1)",
]


def number(*values):
    out = bytearray()
    for value in values:
        value %= 2**64
        while value > 127:
            out.append(value & 127 | 128)
            value >>= 7
        out.append(value)
    return bytes(out)


def zigzag(value):
    return number(2 * value if value >= 0 else -2 * value - 1)


def text(*values):
    values = [v.encode() if isinstance(v, str) else v for v in values]
    return b"".join(b"\0" if v is None else number(len(v) + 1) + v + b"\0" for v in values)


class Recording:
    """One chunk, of process 10 with threads 11 and 12. Times count from the start."""

    def __init__(self, host="alpha", start=HUNDRED_DAYS, epoch=EPOCH, counters=()):
        self.records, self.numbers, self.bases = b"", b"", {}
        self.start, self.scopes = start, 0
        run = text(host, "6.1", "scopetop record", "app (10)") + number(epoch, 0, len(counters))
        self.event(10, 0, 0, run + b"".join(text(name, None) for name in counters))
        for tid, name in (11, "worker"), (12, "helper"):
            self.event(4, tid, 0, number(10) + text(name, "app"))

    def change(self, tid, field, value):
        before, self.bases[tid, field] = self.bases.get((tid, field), 0), value
        return value - before

    def event(self, tag, tid, time, fields=b"", numbers=b""):
        self.records += b"\x40" + number(tid) + bytes([tag]) + fields
        self.numbers += number(self.change(tid, "time", self.start + time)) + numbers

    def scope(self, name, kind=FUNCTION, category=None, args=()):
        fields = number(self.scopes, kind, 0) + text(name, category, None) + number(0) + text(None)
        self.event(6, 0, 0, fields + number(len(args)) + text(*args) + number(0, 0, 0))
        self.scopes += 1
        return self.scopes - 1

    def hit(self, time, role, scope, frame=0, key=0, args=(), counters=(), tid=11):
        fields, numbers = bytes([role << 3]) + number(scope), b""
        fields += zigzag(self.change(tid, "frame", frame)) + zigzag(self.change(tid, "key", key))
        fields += number(len(args))
        for arg in args:
            fields += number(1) if isinstance(arg, int) else number(5) + text(arg)
            numbers += zigzag(arg) if isinstance(arg, int) else b""
        for index, count in enumerate(counters):
            numbers += zigzag(self.change(tid, index, count)) + number(0, 0)
        self.event(0xA3 | (0x40 if counters else 0), tid, time, fields, numbers)

    def call(self, begin, end, scope, frame=100, **more):
        self.hit(begin, ENTER, scope, frame, **more)
        self.hit(end, LEAVE, scope, frame, **more)

    def off_cpu(self, time, blocked, runqueue, tid=11):
        self.event(1, tid, time, numbers=number(blocked, runqueue))

    def loss(self, time, count, tid=11):
        self.event(3, tid, time, number(count))

    def save(self, path, stop):
        self.event(11, 0, stop)
        payload = number(self.start, len(self.records)) + self.records + self.numbers
        frame = struct.pack("<IBI", 0xFD2FB528, 0xA0, len(payload))  # then blocks, stored raw
        for at in range(0, len(payload), 65536):
            block = payload[at : at + 65536]
            frame += struct.pack("<I", len(block) << 3 | (at + 65536 >= len(payload)))[:3] + block
        header = b"\x89\xf3chunk\x01" + struct.pack("<IIQQ", len(frame), 0, 0, 0)
        check = 0xCBF29CE484222325
        for byte in header:
            check = (check ^ byte) * 0x100000001B3 % 2**64
        path.write_bytes(b"scopetop\r\n\x1a\n\1\0\0\0" + header + struct.pack("<Q", check) + frame)
        return path


def everything(path, **run):
    """One of each thing that a timeline shows. `inner` has both ends of `outer`."""
    r = Recording(counters=["faults"], **run)
    outer, inner = r.scope("outer", MARKER, "web", ["n", "sql"]), r.scope("inner")
    job, load = r.scope("job", ASYNC, "net"), r.scope("load", MARKER, "io")
    tick, depth = r.scope("tick", INSTANT_KIND, "web"), r.scope("depth", VALUE_KIND, "q", ["value"])
    r.hit(1001, ENTER, outer, 200, args=[-5, "select"], counters=[10])
    r.hit(1001, ENTER, inner, 100, counters=[11])
    r.hit(1100, INSTANT, tick, counters=[11])
    r.hit(1200, VALUE, depth, args=[7], counters=[11])
    r.off_cpu(1700, 300, 100)
    r.hit(2003, LEAVE, inner, 100, counters=[14])
    r.hit(2003, LEAVE, outer, 200, counters=[20])
    r.call(2003, 2003, inner, counters=[20])
    r.hit(3000, ASYNC_BEGIN, job, key=1)
    r.hit(3100, ASYNC_BEGIN, job, key=2)
    r.hit(3200, ASYNC_END, job, key=1, tid=12)
    r.hit(3400, ASYNC_END, job, key=2, tid=12)
    r.hit(4000, DURATION, load, frame=2500, key=2000)
    return r.save(path, 10_000)


def tangled(path):
    """Calls that overlap, are revived, unwound, cut by a loss, or left open."""
    r = Recording()
    a, b, fiber, other, thrower, catcher, gap, hang = map(
        r.scope, "a b fiber other thrower catcher gap hang".split()
    )
    r.hit(100, PAIR_BEGIN, a, 500)
    r.hit(200, PAIR_BEGIN, b, 500)
    r.hit(300, PAIR_END, a, 500)
    r.hit(400, PAIR_END, b, 500)
    r.hit(1000, ENTER, fiber, 100)
    r.hit(1100, ENTER, other, 9000)
    r.hit(1200, LEAVE, fiber, 100)
    r.hit(1300, LEAVE, other, 9000)
    r.hit(2000, ENTER, catcher, 700)
    r.hit(2100, ENTER, thrower, 600)
    r.hit(2500, LEAVE, catcher, 700)
    r.hit(3000, ENTER, gap, 700)
    r.loss(3000, 4)
    r.hit(4000, ENTER, hang, 700)
    return r.save(path, 10_000)


def nasty(path):
    r = Recording(host=NASTY[1])
    r.event(4, 11, 0, number(10) + text(b"".join(NASTY), b"".join(NASTY)))
    for index, name in enumerate(NASTY):
        r.call(100 * index, 100 * index + 50, r.scope(name, MARKER, name, [name]), args=[name])
    return r.save(path, 10_000)
