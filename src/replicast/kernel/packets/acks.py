"""The receiving half of acknowledgement: which packets have come, and how to say so.

An ack names the newest packet received, then describes those before it, newest first:

    newest (2 bytes) | delay (1 byte, ms since it came) | block | block | ...

    block:  M 0 n n n n n n    the next n packets all came
            M 1 b b b b b b    one bit for each of the next six, lowest bit first
                               (M is set if another block follows)

It reaches back to the oldest packet that the peer may not know of yet. The peer knows of a packet
once it has acknowledged one of our acks that reported it. So an ack is four bytes on a clean
network, and a lost ack costs nothing, because the next one says it all again.
"""

from array import array

WINDOW = 1024  # packets remembered; an older one counts as a replay
NUMBER_SPAN = 65536  # packet numbers travel as their low 16 bits

MORE = 0x80
BITMAP = 0x40
BLOCK_VALUE = 0x3F
BITMAP_BITS = 6
DELAY_UNKNOWN = 255

MISSING = -1


class ReceiveWindow:
    """Remembers which recent packets have arrived, to reject replays and to write acks."""

    def __init__(self) -> None:
        self.newest = -1
        self.newest_at = 0.0
        self.floor = 0  # the peer knows the outcome of every packet below this
        # For each packet in the window: MISSING, or the first packet of ours that could report it.
        self.reporters = array("q", [MISSING]) * WINDOW

    def expand(self, low_bits: int) -> int:
        """Return the packet number with these low 16 bits that is nearest the newest received."""
        ahead = (low_bits - self.newest) & (NUMBER_SPAN - 1)
        return self.newest + (ahead if ahead <= NUMBER_SPAN // 2 else ahead - NUMBER_SPAN)

    def is_fresh(self, number: int) -> bool:
        """Return whether this packet has certainly not been received before."""
        if number > self.newest:
            return True
        return number >= 0 and number > self.newest - WINDOW and not self.has(number)

    def has(self, number: int) -> bool:
        """Return whether a packet within the window has been received."""
        return self.reporters[number & (WINDOW - 1)] != MISSING

    def record(self, number: int, now: float, reporter: int) -> None:
        """Note that an authentic packet arrived.

        `reporter` numbers the next packet that we send.
        """
        if number > self.newest:
            for skipped in range(max(self.newest + 1, number - WINDOW), number):
                self.reporters[skipped & (WINDOW - 1)] = MISSING
            self.newest = number
            self.newest_at = now
        self.reporters[number & (WINDOW - 1)] = reporter
        self.floor = max(min(self.floor, number), self.newest - WINDOW + 1)

    def confirm(self, reporter: int) -> None:
        """Stop repeating what the ack in our packet `reporter` said, now that the peer has it."""
        while self.floor < self.newest and self.reporters[self.floor & (WINDOW - 1)] <= reporter:
            self.floor += 1

    def write(self, out: bytearray, now: float) -> int:
        """Put an ack at the start of `out` and return its size, which is 0 if nothing has come."""
        if self.newest < 0:
            return 0
        out[0] = self.newest & 0xFF
        out[1] = (self.newest >> 8) & 0xFF
        out[2] = int(max(0.0, min((now - self.newest_at) * 1000.0 + 0.5, DELAY_UNKNOWN)))
        size = 3
        number = self.newest - 1
        while True:
            run = 0
            while run < BLOCK_VALUE and number - run >= self.floor and self.has(number - run):
                run += 1
            if run >= BITMAP_BITS or number - run < self.floor:
                block = run
                number -= run
            else:
                block = BITMAP
                for bit in range(BITMAP_BITS):
                    if number >= self.floor and self.has(number):
                        block |= 1 << bit
                    number -= 1
            if number < self.floor:
                out[size] = block
                return size + 1
            out[size] = block | MORE
            size += 1


class Ack:
    """Holds the peer's latest ack in decoded form. One instance is reused for every ack."""

    def __init__(self) -> None:
        self.delay = 0.0  # how long the newest packet waited for this ack; negative if unknown
        self.count = 0
        self.numbers = array("q", [0]) * WINDOW  # the first `count` are reported, newest first

    def read(self, body: bytes, last_sent: int) -> int:
        """Decode the ack at the start of `body`. Returns its size, or -1 if it is malformed."""
        if len(body) < 4:
            return -1
        number = last_sent - ((last_sent - (body[0] | body[1] << 8)) & (NUMBER_SPAN - 1))
        if number < 0:
            return -1
        self.delay = -1.0 if body[2] == DELAY_UNKNOWN else body[2] / 1000.0
        self.numbers[0] = number
        self.count = 1
        oldest = max(0, number - WINDOW + 1)
        for position in range(3, len(body)):
            block = body[position]
            for bit in range(BITMAP_BITS if block & BITMAP else block & BLOCK_VALUE):
                number -= 1
                if not block & BITMAP or block >> bit & 1:
                    if number < oldest:
                        return -1
                    self.numbers[self.count] = number
                    self.count += 1
            if not block & MORE:
                return position + 1
        return -1
