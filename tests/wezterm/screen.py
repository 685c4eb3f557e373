"""Enough of a terminal for `get-text`: text, cursor movement and erasing."""

import codecs
import re
from collections import deque

ROWS, COLS = 24, 80
HISTORY_LINES = 3500
TAB_WIDTH = 8

TOKEN = re.compile(
    r"(?P<text>[^\x00-\x1f\x7f]+)"
    r"|\x1b\[(?P<parameters>[ -?]*)(?P<action>[@-~])"
    r"|\x1b[]P_^X](?P<string>[^\x07\x1b]*)(?:\x07|\x1b\\)"
    r"|(?P<unfinished>\x1b(?:\[[ -?]*|[]P_^X][^\x07\x1b]*\x1b?|[ -/]*)\Z)"
    r"|\x1b[ -/]*[0-~]"
    r"|(?P<control>[\x00-\x1f\x7f])"
)


class Screen:
    def __init__(self):
        self.lines = [""] * ROWS
        self.history = deque(maxlen=HISTORY_LINES)
        self.row = self.column = 0
        self.title = ""
        self.brackets_pastes = False
        self.decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self.unfinished = ""

    def text(self, start_line):
        lines = [*self.history, *self.lines][max(0, len(self.history) + start_line) :]
        return "".join(line + "\n" for line in lines)

    def feed(self, data):
        text, self.unfinished = self.unfinished + self.decoder.decode(data), ""
        for token in TOKEN.finditer(text):
            if token["text"]:
                self.write(token["text"])
            elif token["control"]:
                self.control(token["control"])
            elif token["action"]:
                self.sequence(token["parameters"], token["action"])
            elif token["unfinished"]:
                self.unfinished = token["unfinished"]
            elif (token["string"] or "").startswith(("0;", "2;")):
                self.title = token["string"][2:]

    def write(self, text):
        while text:
            if self.column >= COLS:
                self.column = 0
                self.control("\n")
            piece, text = text[: COLS - self.column], text[COLS - self.column :]
            line, end = self.lines[self.row].ljust(self.column), self.column + len(piece)
            self.lines[self.row] = line[: self.column] + piece + line[end:]
            self.column = end

    def control(self, character):
        match character:
            case "\n" if self.row == ROWS - 1:
                self.history.append(self.lines.pop(0))
                self.lines.append("")
            case "\n":
                self.row += 1
            case "\r":
                self.column = 0
            case "\b":
                self.move(self.row, self.column - 1)
            case "\t":
                self.move(self.row, (self.column // TAB_WIDTH + 1) * TAB_WIDTH)

    def move(self, row, column):
        self.row, self.column = min(max(row, 0), ROWS - 1), min(max(column, 0), COLS - 1)

    def sequence(self, parameters, action):
        if parameters == "?2004":
            self.brackets_pastes = action == "h"
        if not re.fullmatch(r"[0-9;]*", parameters):
            return
        first, second, *_ = [int(number or 0) for number in parameters.split(";")] + [0]
        count = first or 1
        match action:
            case "H" | "f":
                self.move(first - 1, second - 1)
            case "A" | "B":
                self.move(self.row + (count if action == "B" else -count), self.column)
            case "C" | "D":
                self.move(self.row, self.column + (count if action == "C" else -count))
            case "G":
                self.move(self.row, first - 1)
            case "d":
                self.move(first - 1, self.column)
            case "K":
                self.erase_in_line(first)
            case "J" if first == 3:
                self.history.clear()
            case "J":
                self.erase_in_line(first)
                for row in {0: range(self.row + 1, ROWS), 1: range(self.row)}.get(
                    first, range(ROWS)
                ):
                    self.lines[row] = ""

    def erase_in_line(self, part):
        line, after = self.lines[self.row], self.column + 1
        self.lines[self.row] = {0: line[: self.column], 1: " " * after + line[after:]}.get(part, "")
