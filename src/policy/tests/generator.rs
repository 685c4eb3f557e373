//! Generates scripts for the differential test, from a seed.
//!
//! Every program in them is a stub, and every path but `/dev/null` is relative. A grammar gives
//! scripts that are mostly harmless, and then stray tokens are dropped between any two others.

const PROGRAMS: &[&str] = &[
    "ok",
    "ok",
    "no",
    "cat",
    "cat",
    "sort",
    "echo",
    "echo",
    "printf",
    "printf %s",
    "test",
    "cd",
    "cd sub",
    "'ok'",
    "o\\k",
    "LANG=C ok",
    "eval",
    "command",
    "eval ok",
    "command cat",
];
const WORDS: &[&str] = &[
    "a",
    "file",
    "sub",
    "sub/inner",
    "bad",
    "-n",
    "1",
    "*",
    "f*",
    "s*/*",
    "?ile",
    "[a-f]ile",
    "'a b'",
    "\"a b\"",
    "'$(bad)'",
    "\"\\$(bad)\"",
    "'`bad`'",
    "';bad'",
    "\\;",
    "a\\ b",
    "\\#",
    "a#b",
    "$v",
    "\"$v\"",
    "${v}",
    "${v:-a}",
    "$?",
    "\"$HOME\"",
    "~",
    "{a,file}",
    "{1..2}",
    "{}",
    "$'a\\n'",
    "$((1+1))",
    "''",
    "é",
    "'a[$(bad)]'",
    "=",
    "\"'\"",
    "'\"'",
    "'\\'",
    "\"a\nbad\"",
    "E",
];
const RISKY_WORDS: &[&str] = &[
    "-o",
    "-v",
    "-t",
    "--out=x",
    "{-o,x}",
    "away",
    "away/key",
    "aw*/k*",
    "..",
    "../secret/key",
    ".*",
    "PATH",
    "%n",
    "%d",
    "PATH=1",
    "$(bad)",
    "`bad`",
    "$((v))",
    "${a[v]}",
    "$a[v]",
    "=bad",
    "${v:v}",
    "$[v]",
    "*(e:bad:)",
    "odd",
    "{PATH}",
    "$_",
    "$PWD",
];
const REDIRECTS: &[&str] = &[
    " >/dev/null ",
    " 2>&1",
    " <file",
    " >&2",
    " 2>/dev/null ",
    " <<<a",
    " &>/dev/null ",
    " 2>&-",
];
const STRAYS: &[&str] = &[
    "\\\n",
    "\\\n",
    "\\",
    "\n",
    "\n",
    "\r",
    "\t",
    " ",
    "\x0b",
    "\x0c",
    "\u{a0}",
    "#",
    " #",
    "'",
    "\"",
    "`",
    "$",
    "$(",
    "(",
    ")",
    "{",
    "}",
    "${",
    "[",
    "]",
    ";",
    "&",
    "|",
    "!",
    "<",
    ">",
    "<<",
    "<<E",
    "\nE\n",
    "E",
    "=",
    "-",
    "0",
    "2",
    "*",
    "~",
    ",",
    "$'",
    "\\'",
    "\\\\",
    "bad",
    " bad ",
    ";bad;",
    "\nbad\n",
    ">out",
    "$(bad)",
    "`bad`",
    "\n\\bad\n",
    " -o ",
    " in ",
    " do ",
    "]]",
    "((",
    "))",
];
const JOINTS: &[&str] = &[
    "; ", "\n", " && ", " || ", " | ", " & ", ";", "&&", "|", " |\n", " # bad\n",
];
const BODY_LINES: &[&str] = &[
    "bad", "$v", " E", "Ex", "'$(bad)'", "\\$(bad)", "a\\", "\t", "", "$(ok)", "`ok`", "\"",
    "# `bad`",
];
const MAX_DEPTH: usize = 3;

pub struct Generator {
    state: u64,
    tokens: Vec<&'static str>,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self {
            state: seed,
            tokens: Vec::new(),
        }
    }

    /// SplitMix64, so that a seed gives the same scripts whatever the versions of any crates.
    pub fn below(&mut self, bound: usize) -> usize {
        self.state = self.state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mut mixed = self.state;
        mixed = (mixed ^ (mixed >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ (mixed >> 31)) as usize % bound
    }

    fn choose(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.below(choices.len())]
    }

    fn emit_any(&mut self, choices: &[&'static str]) {
        let token = self.choose(choices);
        self.tokens.push(token);
    }

    pub fn script(&mut self) -> String {
        self.list(0);
        for _ in 0..self.below(4) {
            let (place, stray) = (self.below(self.tokens.len() + 1), self.choose(STRAYS));
            self.tokens.insert(place, stray);
        }
        self.tokens.drain(..).collect()
    }

    fn list(&mut self, depth: usize) {
        self.command(depth);
        while self.below(3 + depth) == 0 {
            self.emit_any(JOINTS);
            self.command(depth);
        }
    }

    /// Emits `pieces` with a list between each two.
    fn around(&mut self, pieces: &[&'static str], depth: usize) {
        for (index, piece) in pieces.iter().enumerate() {
            if index > 0 {
                self.list(depth + 1);
            }
            self.tokens.extend(piece.split_inclusive(' '));
        }
    }

    fn command(&mut self, depth: usize) {
        match self.below(if depth < MAX_DEPTH { 24 } else { 1 }) {
            1 => self.around(&["(", ")"], depth),
            2 => self.around(&["{ ", "; }"], depth),
            3 => self.around(&["if ", "; then ", "\nelse ", "; fi"], depth),
            4 => self.around(&["while no; do ", "; done"], depth),
            5 => self.around(&["! ", ""], depth),
            6 | 7 => {
                self.emit_any(&["for v in", "for v in", "for a in", "for path in"]);
                self.words(depth);
                self.around(&["; do ", "; done"], depth);
            }
            8 | 9 => self.here_document(depth),
            10 => {
                self.tokens.push("[");
                self.words(depth);
                self.tokens.push(" ]");
            }
            _ => {
                self.emit_any(PROGRAMS);
                self.words(depth);
            }
        }
    }

    fn words(&mut self, depth: usize) {
        for _ in 0..self.below(4) {
            self.emit_any(&[" ", " ", " ", " ", " ", " ", " \\\n ", "\t"]);
            self.word(depth);
            if self.below(6) == 0 {
                self.word(depth);
            }
        }
    }

    fn word(&mut self, depth: usize) {
        match self.below(if depth < MAX_DEPTH { 36 } else { 1 }) {
            1 => self.around(&["$(", ")"], depth),
            2 => self.around(&["\"$(", ")\""], depth),
            3 => self.around(&["`", "`"], depth),
            4 => self.around(&["<(", ")"], depth),
            5..=8 => self.emit_any(RISKY_WORDS),
            9..=12 => self.emit_any(REDIRECTS),
            _ => self.emit_any(WORDS),
        }
    }

    fn here_document(&mut self, depth: usize) {
        self.tokens.push("cat ");
        self.emit_any(&["<<E", "<<'E'", "<<-E", "<<\"E\"", "<<\\E", "<< E"]);
        self.emit_any(&["", "", " | ok", " && ok", " a", " 2>&1"]);
        for _ in 0..self.below(3) {
            self.tokens.push("\n");
            self.emit_any(BODY_LINES);
        }
        self.around(&["\nE\n", ""], depth);
    }
}
