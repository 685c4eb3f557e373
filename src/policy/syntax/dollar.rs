//! The expansions inside a word: all that starts with `$` or a backtick.

use super::super::request::Dialect;
use super::script::{Part, name_length};
use super::words::Splitter;

impl Splitter<'_> {
    pub(super) fn dollar(&mut self, quoted: bool) {
        let after = &self.rest()[1..];
        match after.as_bytes() {
            [b'(', b'(', ..] => self.arithmetic(),
            [b'(', ..] => {
                self.substitution();
                self.parts.push(Part::Unknown { splits: !quoted });
            }
            [b'{', ..] => self.braced(quoted),
            [b'\'', ..] if !quoted => self.ansi_c(),
            [b'"', ..] if !quoted => {
                // bash translates `$".."`, and zsh keeps the dollar.
                self.doubt = true;
                self.at += 1;
            }
            [b'?' | b'$' | b'#', ..] => self.unbraced(1, Part::Number),
            [b'@' | b'*' | b'!' | b'-' | b'0'..=b'9', ..] => {
                self.unbraced(1, Part::Unknown { splits: true });
            }
            _ if name_length(after) > 0 => {
                let name = after[..name_length(after)].to_owned();
                self.unbraced(name.len(), Part::Variable { name, quoted });
            }
            _ => {
                // `$[..]` is arithmetic, and zsh gives `$=x`, `$~x`, `$^x` and `$+x` a meaning.
                self.doubt |= after.starts_with(['[', '=', '~', '^', '+']);
                self.misread |= after.starts_with("\\\n");
                self.push("$", true);
                self.at += 1;
            }
        }
    }

    fn unbraced(&mut self, name_bytes: usize, part: Part) {
        self.at += 1 + name_bytes;
        self.doubt |= match self.rest().as_bytes() {
            // Either would make the name longer than it looks.
            [b'\\', b'\n', ..] | [b'{', ..] => true,
            // `$$(`: the shells differ on which dollar the parenthesis belongs to.
            [b'(' | b'\'', ..] if self.text[..self.at].ends_with('$') => true,
            // A subscript, a modifier, a name that is not ASCII, or `$#name`.
            [b'[' | 0x80.., ..] | [b':', b'a'..=b'z' | b'A'..=b'Z' | b'&', ..] => {
                self.dialect == Dialect::Zsh
            }
            [next, ..] if self.text[..self.at].ends_with('#') => {
                self.dialect == Dialect::Zsh && !b" \t\n\"".contains(next)
            }
            _ => false,
        };
        self.parts.push(part);
    }

    fn braced(&mut self, quoted: bool) {
        self.at += 2;
        let rest = self.rest();
        let plain = |c: char| c.is_ascii_alphanumeric() || "_:-+#%*?./,".contains(c);
        let inside = &rest[..rest.find(|c| !plain(c)).unwrap_or(rest.len())];
        if !rest[inside.len()..].starts_with('}') {
            // The rest is read as part of the word, which finds the substitutions in it.
            self.doubt = true;
            self.parts.push(Part::Unknown { splits: true });
            return;
        }
        self.at += inside.len() + 1;
        if !inside.is_empty() && name_length(inside) == inside.len() {
            let name = inside.to_owned();
            self.parts.push(Part::Variable { name, quoted });
        } else {
            self.doubt |= !only_reads(inside);
            self.parts.push(Part::Unknown { splits: !quoted });
        }
    }

    /// Any name in arithmetic is evaluated as code, so only numbers are understood.
    fn arithmetic(&mut self) {
        let rest = &self.rest()[3..];
        let plain = |c: char| c.is_ascii_digit() || " +-*/%".contains(c);
        let length = rest.find(|c| !plain(c)).unwrap_or(rest.len());
        if rest[length..].starts_with("))") {
            self.at += length + "$(())".len();
        } else {
            self.doubt = true;
            self.at += 2;
            let inside = self.up_to_closing_parenthesis();
            // Unless it is `$((a); b)`, only a substitution inside can hold a command.
            if !inside.ends_with(')') {
                self.unparsed.push(inside);
            } else if inside.contains("$(") || inside.contains('`') {
                self.unparsed.push(format!(": \"{inside}\""));
            }
        }
        self.parts.push(Part::Unknown { splits: false });
    }

    /// Steps over `$(..)`, `<(..)` or `>(..)`.
    pub(super) fn substitution(&mut self) {
        self.at += 2;
        let found = self
            .parsed
            .binary_search_by_key(&self.at, |span| span.start);
        match found.map(|index| self.parsed[index].end) {
            Ok(end) if self.text.as_bytes().get(end) == Some(&b')') => {
                self.parsed_met += 1;
                self.at = end + 1;
            }
            _ => {
                self.misread = true;
                let inside = self.up_to_closing_parenthesis();
                self.unparsed.push(inside);
            }
        }
    }

    fn up_to_closing_parenthesis(&mut self) -> String {
        let rest = self.rest();
        let mut open = 1_usize;
        let closes = |byte| {
            open = open + usize::from(byte == b'(') - usize::from(byte == b')');
            open == 0
        };
        let length = rest.bytes().position(closes).unwrap_or(rest.len());
        self.at += length;
        self.close(')');
        rest[..length].to_owned()
    }

    pub(super) fn backticks(&mut self, quoted: bool) {
        self.at += 1;
        let inside = self.up_to_unescaped('`');
        // Which backslashes survive depends on the shell and on the quotes around.
        self.doubt |= inside.contains('\\');
        let inside = inside.replace("\\`", "`").replace("\\$", "$");
        self.unparsed.push(inside);
        self.parts.push(Part::Unknown { splits: !quoted });
    }

    fn ansi_c(&mut self) {
        self.at += 2;
        let inside = self.up_to_unescaped('\'');
        let mut decoded = String::new();
        let mut rest = inside.as_str();
        while let Some((before, escape)) = rest.split_once('\\') {
            self.doubt |= !escape.starts_with(['n', 't', 'r', '\\']);
            let (letter, length) = decode_escape(escape);
            decoded.push_str(before);
            decoded.extend(letter);
            rest = &escape[length..];
        }
        self.push(&(decoded + rest), true);
    }

    fn up_to_unescaped(&mut self, quote: char) -> String {
        let rest = self.rest();
        let mut escaped = false;
        let closes = |c| {
            let closes = c == quote && !escaped;
            escaped = c == '\\' && !escaped;
            closes
        };
        let length = rest.find(closes).unwrap_or(rest.len());
        self.at += length;
        self.close(quote);
        rest[..length].to_owned()
    }
}

/// Whether `${inside}` is a length, a default or a trim. Offsets are arithmetic, and are not.
fn only_reads(inside: &str) -> bool {
    if let Some(name) = inside.strip_prefix('#') {
        return name_length(name) == name.len();
    }
    let (name, operation) = inside.split_at(name_length(inside));
    let known = [":-", ":+", "-", "+", "#", "%"];
    !name.is_empty() && known.iter().any(|start| operation.starts_with(start))
}

/// The character that the text after a backslash stands for, and how many bytes spell it.
fn decode_escape(escape: &str) -> (Option<char>, usize) {
    let (skip, radix, max_digits) = match escape.chars().next() {
        Some('x') => (1, 16, 2),
        Some('u') => (1, 16, 4),
        Some('U') => (1, 16, 8),
        Some('0'..='7') => (0, 8, 3),
        Some('n') => return (Some('\n'), 1),
        Some('t') => return (Some('\t'), 1),
        Some('r') => return (Some('\r'), 1),
        other => return (other, other.map_or(0, char::len_utf8)),
    };
    let digits = escape[skip..].chars().take(max_digits);
    let end = skip + digits.take_while(|c| c.is_digit(radix)).count();
    let code = u32::from_str_radix(&escape[skip..end], radix).ok();
    (code.and_then(char::from_u32), end)
}
