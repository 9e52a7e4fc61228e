//! What can be wrong with a formula, or with what it asks of a table.

use std::fmt;
use std::ops::Range;

/// A long formula is shown this many characters to either side of its mistake.
const CONTEXT: usize = 60;
/// The names that a message lists before it counts the rest.
const MOST_LISTED: usize = 12;

/// A formula, family or prior that is mistaken, or that the table cannot support.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub struct FormulaError {
    /// What is wrong, and the way out.
    pub problem: String,
    /// The formula and the bytes at fault, if the mistake is in its text. They print with carets.
    pub place: Option<(String, Range<usize>)>,
}

impl fmt::Display for FormulaError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.problem)?;
        let Some((text, span)) = &self.place else { return Ok(()) };
        let before = text[..span.start].chars().count();
        let (skipped, length) =
            (before.saturating_sub(CONTEXT), text[span.clone()].chars().count());
        let shown = text.chars().skip(skipped).take(3 * CONTEXT);
        let shown: String = shown.map(|each| if each.is_control() { ' ' } else { each }).collect();
        let (indent, carets) = (" ".repeat(before - skipped), "^".repeat(length.clamp(1, CONTEXT)));
        write!(formatter, "\n  {shown}\n  {indent}{carets}")
    }
}

pub(super) fn refuse(problem: impl Into<String>) -> crate::Error {
    FormulaError { problem: problem.into(), place: None }.into()
}

/// Backquoted names with commas between them.
pub(super) fn listed(names: impl IntoIterator<Item: AsRef<str>>) -> String {
    let mut names = names.into_iter();
    let first = names.by_ref().take(MOST_LISTED).map(|name| format!("`{:.60}`", name.as_ref()));
    let first = first.collect::<Vec<_>>().join(", ").replace(char::is_control, " ");
    match names.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}

/// The known name that is nearest to `name`, and all of them unless it is near.
pub(super) fn suggestion(name: &str, known: &[impl AsRef<str>]) -> String {
    let lower = |text: &str| text.chars().take(100).collect::<String>().to_lowercase();
    let wanted = lower(name);
    let distances = known.iter().map(AsRef::as_ref).filter(|other| !other.is_empty());
    let distances = distances.map(|other| (strsim::osa_distance(&wanted, &lower(other)), other));
    match distances.min_by_key(|pair| pair.0) {
        Some((distance, nearest)) if distance <= wanted.len().div_ceil(3) => {
            format!("did you mean {}?", listed([nearest]))
        }
        Some((_, nearest)) => format!("the nearest is {}, of {}", listed([nearest]), listed(known)),
        None => "there are none".into(),
    }
}
