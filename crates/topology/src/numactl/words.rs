//! A paste as a stream of words, free of quoting, indentation and wrapping.

use crate::error::{Error, excerpt};

#[derive(Clone, Copy)]
pub(super) struct Word<'a> {
    pub(super) text: &'a str,
    pub(super) line: usize,
}

impl Word<'_> {
    /// Mail programs capitalise, and a closing quote or bracket may cling to the last word.
    pub(super) fn is(self, keyword: &str) -> bool {
        self.bare().eq_ignore_ascii_case(keyword)
    }

    pub(super) fn is_numeric(self) -> bool {
        self.text.starts_with(|c: char| c.is_ascii_digit())
    }

    pub(super) fn parse<T>(self, parse: impl FnOnce(&str) -> Result<T, Error>) -> Result<T, Error> {
        parse(self.bare()).map_err(|error| error.on_line(self.line))
    }

    pub(super) fn error(self, message: impl Into<String>) -> Error {
        Error::invalid(message).on_line(self.line)
    }

    pub(super) fn unexpected(self, wanted: &str) -> Error {
        self.error(format!("expected {wanted}, found {}", excerpt(self.text)))
    }

    fn bare(&self) -> &str {
        self.text.trim_end_matches(['`', '"', '\'', '”', '}', '*'])
    }
}

/// A position in the stream. A clone looks ahead.
#[derive(Clone)]
pub(super) struct Words<'a> {
    lines: std::str::Lines<'a>,
    rest_of_line: &'a str,
    line: usize,
    last_word_line: usize,
}

impl<'a> Words<'a> {
    pub(super) fn new(paste: &'a str) -> Self {
        Self { lines: paste.lines(), rest_of_line: "", line: 0, last_word_line: 1 }
    }

    /// The next word, which the paste must have.
    pub(super) fn require(&mut self, wanted: &str) -> Result<Word<'a>, Error> {
        self.next().ok_or_else(|| {
            Error::invalid(format!("the text ends before {wanted}")).on_line(self.last_word_line)
        })
    }

    /// Takes the next word if it passes `test`.
    pub(super) fn next_if(&mut self, test: impl FnOnce(Word<'a>) -> bool) -> Option<Word<'a>> {
        let mut ahead = self.clone();
        let word = ahead.next().filter(|&word| test(word))?;
        *self = ahead;
        Some(word)
    }
}

impl<'a> Iterator for Words<'a> {
    type Item = Word<'a>;

    fn next(&mut self) -> Option<Word<'a>> {
        while self.rest_of_line.is_empty() {
            self.rest_of_line = unquoted(self.lines.next()?);
            self.line += 1;
        }
        let line = self.rest_of_line;
        let (text, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        self.rest_of_line = rest.trim_start();
        if REMARKS.iter().any(|mark| self.rest_of_line.starts_with(mark)) {
            self.rest_of_line = "";
        }
        self.last_word_line = self.line;
        Some(Word { text, line: self.line })
    }
}

/// What people put before a remark at the end of a line.
const REMARKS: [&str; 5] = ["<-", "<=", "<<", "# ", "//"];

/// Strips `> `, `| `, `# `, `Ann> ` and their like, however nested.
fn unquoted(mut line: &str) -> &str {
    loop {
        line = line.trim_start_matches(|c: char| !c.is_alphanumeric() && c != '(');
        match line.trim_start_matches(char::is_alphabetic) {
            rest if rest.starts_with('>') => line = rest,
            _ if line.starts_with("gt;") => line = &line[3..],
            _ => return line.trim_end(),
        }
    }
}
