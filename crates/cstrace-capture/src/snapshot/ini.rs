//! The `.ini` files of a snapshot, as people and editors save them.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use ini_core::{Item, Parser};

use crate::error::{Error, InFile, Result};
use crate::file::open_regular;

/// How many more bytes a snapshot's `.ini` files can have. The largest real ones list every system
/// register of a core, in tens of kilobytes.
pub(super) struct Allowance(u64);

impl Default for Allowance {
    fn default() -> Self {
        Self(32 << 20)
    }
}

/// Sections and keys stay in order, repeats included: real snapshots rely on both.
pub(super) struct Ini {
    pub path: PathBuf,
    pub sections: Vec<Section>,
}

pub(super) struct Section {
    path: Rc<Path>,
    pub name: String,
    pub entries: Vec<(String, String)>,
}

impl Ini {
    pub fn read(path: &Path, allowance: &mut Allowance) -> Result<Self> {
        let mut bytes = Vec::new();
        let mut file = open_regular(path).and_then(|file| file.reader()).in_file(path)?;
        allowance.0 = allowance.0.checked_sub(file.limit()).ok_or_else(|| {
            Error::new(path, "takes the snapshot's .ini files to over 32 MiB, which is too large")
        })?;
        file.read_to_end(&mut bytes).in_file(path)?;
        let text = encoding_rs::UTF_8.decode(&bytes).0;
        // Old Windows programs end a file with Ctrl-Z, or pad it.
        let text = text.trim_end_matches(['\x1a', '\0']);
        let (mut sections, shared) = (Vec::<Section>::new(), Rc::<Path>::from(path));
        for (line, number) in text.lines().flat_map(|line| line.split('\r')).zip(1..) {
            let line = without_comment(line.trim()).trim();
            match (
                Parser::new(line).auto_trim(true).find(|item| *item != Item::SectionEnd),
                sections.last_mut(),
            ) {
                (None | Some(Item::Blank), _) => {}
                (Some(Item::Section(name)), _) => sections.push(Section {
                    path: shared.clone(),
                    name: name.to_owned(),
                    entries: Vec::new(),
                }),
                (Some(Item::Property(key, Some(value))), Some(section)) => {
                    section.entries.push((key.to_owned(), unquoted(value).to_owned()));
                }
                _ if line.contains('\0') => {
                    let cause =
                        "is not text: save it as UTF-8, or as UTF-16 with a byte order mark";
                    return Err(Error::new(path, cause));
                }
                _ => {
                    let start: String = line.chars().take(60).collect();
                    let cause =
                        format!("line {number} is not a [section] or its key=value: {start}");
                    return Err(Error::new(path, cause));
                }
            }
        }
        Ok(Self { path: path.to_owned(), sections })
    }

    pub fn section(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|section| section.name.eq_ignore_ascii_case(name))
    }

    pub fn require(&self, name: &str) -> Result<&Section> {
        self.section(name).ok_or_else(|| Error::new(&self.path, format!("has no [{name}] section")))
    }

    /// The entries of every section called `name`.
    pub fn entries<'a>(&'a self, name: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        let sections = self.sections.iter().filter(|s| s.name.eq_ignore_ascii_case(name));
        sections.flat_map(|section| &section.entries).map(|(key, value)| (&**key, &**value))
    }
}

impl Section {
    /// The value of `key`, which may be followed by remarks in brackets, as registers are.
    pub fn get(&self, key: &str) -> Result<Option<&str>> {
        let matching =
            self.entries.iter().filter(|(name, _)| split_remark(name).0.eq_ignore_ascii_case(key));
        let mut values = matching.map(|(_, value)| value.as_str());
        let first = values.next();
        match values.find(|&other| Some(other) != first) {
            Some(_) => Err(self.error(format!("gives {key} twice, with different values"))),
            None => Ok(first.filter(|value| !value.is_empty())),
        }
    }

    pub fn require(&self, key: &str) -> Result<&str> {
        self.get(key)?.ok_or_else(|| self.lacks(key))
    }

    pub fn number(&self, key: &str) -> Result<Option<u64>> {
        self.get(key)?
            .map(number)
            .transpose()
            .map_err(|cause| self.error(format!("{key}: {cause}")))
    }

    pub fn require_number(&self, key: &str) -> Result<u64> {
        self.number(key)?.ok_or_else(|| self.lacks(key))
    }

    pub fn error(&self, cause: String) -> Error {
        Error::new(&self.path, format!("[{}] {cause}", self.name))
    }

    fn lacks(&self, key: &str) -> Error {
        self.error(format!("has no {key}"))
    }
}

/// Splits `name(remark)`.
pub(super) fn split_remark(key: &str) -> (&str, &str) {
    let (name, remark) = key.split_once('(').unwrap_or((key, ""));
    (name.trim(), remark.trim_end_matches(')'))
}

/// The items of a list with commas.
pub(super) fn list(value: &str) -> impl Iterator<Item = &str> {
    value.split(',').map(|item| unquoted(item.trim())).filter(|item| !item.is_empty())
}

/// Hexadecimal with `0x`, or else decimal.
pub(crate) fn number(text: &str) -> Result<u64, String> {
    let digits = text.to_ascii_lowercase().replace('_', "");
    let parsed = match digits.strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16).ok(),
        // Other tools read a leading zero as octal, and people mean hexadecimal by it.
        None => digits.parse().ok().filter(|&value| value < 8 || !digits.starts_with('0')),
    };
    parsed.ok_or_else(|| format!("`{text}` is not a number: write hexadecimal with 0x in front"))
}

/// A comment starts a line, or follows a space, a section's name or a hexadecimal number. Elsewhere,
/// and in double quotes, `;` and `#` can be part of a file's name.
fn without_comment(line: &str) -> &str {
    let quoted = line.split_once('=').and_then(|(_, value)| value.trim_start().strip_prefix('"'));
    let from = quoted.and_then(|it| it.split_once('"')).map_or(0, |it| line.len() - it.1.len());
    let ends_with_number = |text: &str| {
        let rest = text.trim_end_matches(|it: char| it.is_ascii_hexdigit()).strip_suffix("0x");
        rest.is_some_and(|rest| rest.trim_end().ends_with('='))
    };
    let starts_comment = |&at: &usize| {
        let before = &line[..at];
        at == from
            || before.ends_with(char::is_whitespace)
            || before.starts_with('[') && before.ends_with(']')
            || line[at..].starts_with(';') && ends_with_number(before)
    };
    let mut marks = line[from..].match_indices([';', '#']).map(|(at, _)| from + at);
    marks.find(starts_comment).map_or(line, |at| &line[..at])
}

fn unquoted(value: &str) -> &str {
    let inner = |quote| {
        value.strip_prefix(quote)?.strip_suffix(quote).filter(|rest: &&str| !rest.contains(quote))
    };
    inner('"').or_else(|| inner('\'')).unwrap_or(value)
}
