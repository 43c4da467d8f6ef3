//! Seeded random documents, made of the things that parsers get wrong.

use fastrand::Rng;

/// Unquoted YAML scalars, most of which look like something else.
const SPELLINGS: &str = "yes NO on y ~ null true FALSE 0 -0 7 -12 0755 0o17 089 0x1F 0b101 1_000 +5 1.0 1.10 -0.0 .5 5. 1e3 \
    1E-7 6.02e23 123456.7 1234567.8 1000000 9007199254740993 123456789012345678901234567890 12e4567 1:30 190:20:30.15 \
    2027-01-31 2027-1-3 2026-03-04T05:06:07.250+02:00 2026-13-01 inf NaN = 0x 1.2.3 v1.10 a-b {} []";
const PIECES: [&str; 40] = [
    "a",
    "word",
    "Z9",
    " ",
    " ",
    "\n",
    "\n",
    "\t",
    "\r",
    "'",
    "\"",
    "\\",
    "#",
    ":",
    ": ",
    "-",
    "- ",
    "?",
    "{{ env \"X\" }}",
    "[",
    "]",
    ",",
    "*",
    "&",
    "!",
    "|",
    ">",
    "%",
    "@",
    "`",
    "é",
    "日本",
    "😀",
    "\u{1}",
    "\u{7f}",
    "\u{a0}",
    "---",
    "=",
    ";",
    "$(id)",
];
const KEYS: [&str; 12] = [
    "a",
    "db",
    "password",
    "data",
    "y",
    "on",
    "x_unencrypted",
    "x_secret",
    "a:b",
    "8080",
    "sp ace",
    "clé",
];

/// The flags of each encryption rule. They match some of the keys and comments made here.
pub const RULES: [&[&str]; 9] = [
    &[],
    &[],
    &["--unencrypted-suffix", "a"],
    &["--encrypted-suffix", "_secret"],
    &["--encrypted-regex", r"^(data|\w*word|[[:digit:]]+)$"],
    &["--unencrypted-regex", r"(?i)^D|\W"],
    &["--encrypted-comment-regex", "sops:mark"],
    &["--unencrypted-comment-regex", "sops:mark"],
    &["--mac-only-encrypted", "--encrypted-regex", "^(a|db)$"],
];

pub struct Random(pub Rng);

impl Random {
    pub fn pick<'a, T: ?Sized>(&mut self, items: &[&'a T]) -> &'a T {
        items[self.0.usize(..items.len())]
    }

    fn text(&mut self) -> String {
        if self.0.u8(..4) == 0 {
            return self.spelling().to_owned();
        }
        let text: String = (0..self.0.usize(..6)).map(|_| self.pick(&PIECES)).collect();
        // sops's own YAML writer breaks on a block of text that starts with white space.
        if text.contains('\n') {
            format!("x{text}")
        } else {
            text
        }
    }

    fn spelling(&mut self) -> &'static str {
        self.pick(&SPELLINGS.split_whitespace().collect::<Vec<_>>())
    }

    fn keys(&mut self) -> Vec<&'static str> {
        let mut keys = KEYS.to_vec();
        self.0.shuffle(&mut keys);
        keys.truncate(self.0.usize(1..6));
        keys
    }

    pub fn yaml(&mut self) -> String {
        let documents = (0..=self.0.u8(..4) / 3).map(|_| self.yaml_block(true, 0));
        documents.collect::<Vec<_>>().join("---\n")
    }

    fn yaml_block(&mut self, map: bool, depth: usize) -> String {
        let (mut block, indent) = (String::new(), "  ".repeat(depth));
        for key in self.keys() {
            if self.0.u8(..5) == 0 {
                block += &format!("{indent}# {}\n", self.pick(&["sops:mark", "a note"]));
            }
            block += &if map {
                format!("{indent}{key:?}:")
            } else {
                format!("{indent}-")
            };
            let note = self.pick(&["", "", "", "", " # sops:mark", " # beside"]);
            block += &match self.0.u8(..8) {
                0 | 1 if depth < 3 => format!("\n{}", self.yaml_block(true, depth + 1)),
                2 if depth < 3 => format!("\n{}", self.yaml_block(false, depth + 1)),
                3 | 4 => format!(" {}\n", self.spelling()),
                _ => format!(" {}{note}\n", quoted(&self.text())),
            };
        }
        block
    }

    pub fn json(&mut self, depth: usize) -> String {
        let map = depth == 0 || self.0.bool();
        let entries = self.keys().into_iter().map(|key| {
            let value = match self.0.u8(..6) {
                0 | 1 if depth < 3 => self.json(depth + 1),
                2 => self
                    .pick(&[
                        "null",
                        "true",
                        "0",
                        "-0",
                        "1.50",
                        "1e21",
                        "1e-7",
                        "0.1",
                        "1000000",
                        "9007199254740993",
                        "{}",
                        "[]",
                    ])
                    .into(),
                3 => format!("{:e}", self.0.f64() * 10f64.powi(self.0.i32(-30..30))),
                _ => quoted(&self.text()),
            };
            if map {
                format!("{key:?}: {value}")
            } else {
                value
            }
        });
        let entries = entries.collect::<Vec<_>>().join(", ");
        if map {
            format!("{{{entries}}}")
        } else {
            format!("[{entries}]")
        }
    }

    pub fn dotenv(&mut self) -> String {
        let keys = self.keys();
        let line = |key| {
            let comment = self.pick(&["", "", "# a note\n", "#sops:mark\n"]);
            format!("{comment}{key}={}\n", self.text().replace('\n', "\\n"))
        };
        keys.into_iter().map(line).collect()
    }

    pub fn ini(&mut self) -> String {
        let mut file = String::new();
        for section in ["", "[db]\n", "; about data\n[data]\n"] {
            file += section;
            for key in self.keys() {
                let comment = self.pick(&["", "", "; a note\n", "# two\n# lines\n"]);
                let text = self.text().replace(['"', '\'', '\\', '\r'], "");
                file += &format!("{comment}`{key}` = \"\"\"{text}\"\"\"\n");
            }
        }
        file
    }

    /// What rops can encrypt and read back: maps and lists of words, whole numbers and booleans.
    pub fn simple_json(&mut self, depth: usize) -> serde_json::Value {
        let entries = self.keys().into_iter().map(|key| {
            let value = match self.0.u8(..6) {
                0 if depth < 3 => self.simple_json(depth + 1),
                1 => serde_json::json!([self.0.i32(..), self.0.bool()]),
                2 => self.0.i32(..).into(),
                _ => format!("w{}", self.text().replace(['\u{1}', '\u{7f}'], "")).into(),
            };
            // rops does not know the default rule, and would encrypt `x_unencrypted`.
            (format!("k{key}!"), value)
        });
        entries.collect()
    }
}

/// In double quotes, as both JSON and YAML read it.
fn quoted(text: &str) -> String {
    serde_json::to_string(text)
        .unwrap()
        .replace('\u{7f}', "\\u007f")
}
