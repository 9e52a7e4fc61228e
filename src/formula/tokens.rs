//! The words and symbols of a formula.

use std::ops::Range;

use super::FormulaError;

const SYMBOLS: [&str; 12] = ["||", "|", "~", "+", "-", "*", "/", ":", "^", "(", ")", ","];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Token<'a> {
    Name(&'a str),
    Number(f64),
    Symbol(&'static str),
    End,
}

/// A formula's tokens, and a place among them.
pub(super) struct Tokens<'a> {
    text: &'a str,
    tokens: Vec<(Token<'a>, Range<usize>)>,
    pub at: usize,
}

fn is_in_name(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '.')
}

/// The token at the start of `rest` and its length, or a length and what is wrong with it.
fn first(rest: &str) -> Result<(Token<'_>, usize), (usize, &'static str)> {
    let word = |from: usize| {
        rest[from..].find(|each| !is_in_name(each)).map_or(rest.len(), |end| from + end)
    };
    if let Some(symbol) = SYMBOLS.into_iter().find(|&symbol| rest.starts_with(symbol)) {
        return Ok((Token::Symbol(symbol), symbol.len()));
    }
    if let Some(quoted) = rest.strip_prefix('`') {
        let length = quoted.find('`').ok_or((1, "this backquote is never closed"))?;
        return Ok((Token::Name(&quoted[..length]), length + 2));
    }
    let mut end = word(0);
    if end == 0 {
        let length = rest.chars().next().map_or(0, char::len_utf8);
        return Err((
            length,
            "this has no meaning in a formula; put a name that holds it in backquotes",
        ));
    }
    if &rest[..end] == "." {
        return Ok((Token::Symbol("."), 1));
    }
    if !rest.strip_prefix('.').unwrap_or(rest).starts_with(|each: char| each.is_ascii_digit()) {
        return Ok((Token::Name(&rest[..end]), end));
    }
    if rest[..end].ends_with(['e', 'E']) && rest[end..].starts_with(['+', '-']) {
        end = word(end + 1);
    }
    let number = rest[..end]
        .parse()
        .map_err(|_| (end, "put a name that starts with a digit in backquotes"))?;
    Ok((Token::Number(number), end))
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Result<Self, FormulaError> {
        let (mut tokens, mut rest) = (Self { text, tokens: Vec::new(), at: 0 }, text.trim_start());
        while !rest.is_empty() {
            let start = text.len() - rest.len();
            let (token, length) = first(rest)
                .map_err(|(length, problem)| tokens.mistake(start..start + length, problem))?;
            tokens.tokens.push((token, start..start + length));
            rest = rest[length..].trim_start();
        }
        tokens.tokens.push((Token::End, text.len()..text.len()));
        Ok(tokens)
    }

    fn get(&self, at: usize) -> &(Token<'a>, Range<usize>) {
        &self.tokens[at.min(self.tokens.len() - 1)]
    }

    pub fn peek(&self, ahead: usize) -> Token<'a> {
        self.get(self.at + ahead).0
    }

    /// Passes the next token if it is one of these symbols.
    pub fn take(&mut self, symbols: &[&str]) -> Option<&'static str> {
        let Token::Symbol(symbol) = self.peek(0) else { return None };
        symbols.contains(&symbol).then(|| {
            self.at += 1;
            symbol
        })
    }

    /// Passes a function's name and opening bracket, if it is one of these.
    pub fn take_call(&mut self, names: &[&str]) -> Option<&'a str> {
        let (Token::Name(name), Token::Symbol("(")) = (self.peek(0), self.peek(1)) else {
            return None;
        };
        names.contains(&name).then(|| {
            self.at += 2;
            name
        })
    }

    pub fn expect(&mut self, symbol: &str, problem: &str) -> Result<(), FormulaError> {
        self.take(&[symbol]).map(drop).ok_or_else(|| self.here(problem))
    }

    /// The tokens since `from`, without spaces or backquotes.
    pub fn label(&self, from: usize) -> String {
        let parts = self.tokens[from..self.at].iter().map(|(token, span)| match token {
            Token::Name(name) => name,
            _ => &self.text[span.clone()],
        });
        parts.collect()
    }

    /// A mistake at the next token.
    pub fn here(&self, problem: impl Into<String>) -> FormulaError {
        self.mistake(self.get(self.at).1.clone(), problem)
    }

    /// A mistake in the tokens since `from`.
    pub fn since(&self, from: usize, problem: impl Into<String>) -> FormulaError {
        let last = self.at.saturating_sub(1).max(from);
        self.mistake(self.get(from).1.start..self.get(last).1.end, problem)
    }

    fn mistake(&self, span: Range<usize>, problem: impl Into<String>) -> FormulaError {
        FormulaError { problem: problem.into(), place: Some((self.text.into(), span)) }
    }
}
