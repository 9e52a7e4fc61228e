//! Numbers with either decimal mark, and with or without separators between thousands.

pub(super) const NOT_A_NUMBER: &str = "is not a number; correct it, or leave the cell empty";
const AMBIGUOUS: &str = "could have a decimal mark or a thousands separator; save the file without separators, and with commas between cells";
const MIXED: &str = "has a decimal mark that others in its column do not; use one throughout";
/// What may stand between thousands, besides the mark that is not decimal.
const SPACERS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '\u{2019}'];

/// What is known of a column's decimal mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Decimal {
    Unknown,
    Point,
    Comma,
    Mixed,
    /// No cell shows it, but the delimiter suggests it.
    LikelyPoint,
    LikelyComma,
}

impl Decimal {
    /// The mark with which alone `cell` is a number.
    pub fn shown_by(cell: &str) -> Self {
        match (read(cell, '.'), read(cell, ',')) {
            (Some(_), None) => Self::Point,
            (None, Some(_)) => Self::Comma,
            _ => Self::Unknown,
        }
    }

    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Unknown, only) | (only, Self::Unknown) => only,
            _ if self == other => self,
            _ => Self::Mixed,
        }
    }
}

/// The number in `cell`, or the end of a sentence on why there is none.
pub(super) fn parse(cell: &str, decimal: Decimal) -> Result<f64, &'static str> {
    let (mark, other) = match decimal {
        Decimal::Comma | Decimal::LikelyComma => (',', '.'),
        _ => ('.', ','),
    };
    match (read(cell, mark), decimal) {
        (Some(_), Decimal::LikelyPoint | Decimal::LikelyComma) if cell.contains(other) => {
            Err(AMBIGUOUS)
        }
        (Some(_), Decimal::Mixed) if cell.contains(other) => Err(MIXED),
        (Some(number), _) => Ok(number),
        (None, _) => Err(read(cell, other).map_or(NOT_A_NUMBER, |_| MIXED)),
    }
}

/// `cell` as a number whose decimal mark is `mark`.
fn read(cell: &str, mark: char) -> Option<f64> {
    if let Ok(number) = cell.parse::<f64>()
        && (mark == '.' || !cell.contains('.'))
    {
        return Some(number);
    }
    let (sign, digits) = match cell.strip_prefix(['-', '\u{2212}']) {
        Some(digits) => (-1.0, digits),
        None => (1.0, cell.strip_prefix('+').unwrap_or(cell)),
    };
    digits.starts_with(|first: char| first.is_ascii_digit() || first == mark).then_some(())?;
    let (whole, fraction) = digits.split_once(mark).map_or((digits, None), |(a, b)| (a, Some(b)));
    let is_spacer = |between: char| SPACERS.contains(&between) || matches!(between, '.' | ',');
    let mut groups = whole.split(is_spacer);
    let mut plain = groups.next()?.to_owned();
    let may_group = (1..=3).contains(&plain.len()) && !plain.starts_with('0');
    for group in groups {
        let is_thousand = group.len() == 3 && group.bytes().all(|byte| byte.is_ascii_digit());
        (may_group && is_thousand).then(|| plain.push_str(group))?;
    }
    plain.extend(fraction.into_iter().flat_map(|fraction| [".", fraction]));
    plain.parse::<f64>().ok().map(|number| sign * number)
}
