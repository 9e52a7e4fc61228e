//! A parsed formula.

use std::fmt;

/// One step of arithmetic in postfix order, which needs no recursion however long it is.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Step {
    Column(String),
    Number(f64),
    /// A place in [`FUNCTIONS`].
    Function(usize),
    Negate,
    Operator(&'static str),
}

type Function = fn(f64) -> f64;
pub(super) const FUNCTIONS: [(&str, Function); 10] = [
    ("I", |value| value),
    ("abs", f64::abs),
    ("cos", f64::cos),
    ("exp", f64::exp),
    ("log", f64::ln),
    ("log10", f64::log10),
    ("log1p", f64::ln_1p),
    ("log2", f64::log2),
    ("sin", f64::sin),
    ("sqrt", f64::sqrt),
];

/// How a variable's values enter the model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// A column, as numbers or as a factor according to its cells.
    Column,
    Factor,
    Number,
    /// Numbers less their mean, over their sd.
    Scaled,
}

/// A column, or arithmetic on columns.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Variable {
    pub label: String,
    pub kind: Kind,
    pub steps: Vec<Step>,
}

impl Variable {
    pub fn columns(&self) -> impl Iterator<Item = &str> {
        self.steps.iter().filter_map(|step| match step {
            Step::Column(name) => Some(name.as_str()),
            _ => None,
        })
    }
}

/// The variables of an interaction, as ascending places in [`Formula::variables`].
pub(super) type Term = Vec<usize>;

/// The terms of a linear predictor, with those of fewer variables first.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Terms {
    pub has_intercept: bool,
    pub terms: Vec<Term>,
}

/// `(terms | factors)`
#[derive(Clone, Debug, PartialEq)]
pub(super) struct GroupTerm {
    pub terms: Terms,
    /// The columns whose combinations are the groups.
    pub factors: Vec<String>,
    pub is_correlated: bool,
}

/// A formula in the notation of R and lme4, with its terms multiplied out. It prints in that form.
///
/// ```
/// use tercet::formula::Formula;
///
/// let formula = Formula::parse("y ~ a * b - 1 + (x | c / d)", &["y", "x", "a", "b", "c", "d"])?;
/// assert_eq!(formula.to_string(), "y ~ 0 + a + b + a:b + (1 + x | c) + (1 + x | c:d)");
/// # Ok::<(), tercet::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Formula {
    pub(super) response: Variable,
    pub(super) trials: Option<Variable>,
    pub(super) variables: Vec<Variable>,
    pub(super) fixed: Terms,
    pub(super) groups: Vec<GroupTerm>,
    pub(super) offsets: Vec<Variable>,
}

impl Formula {
    pub(super) fn label(&self, term: &Term) -> String {
        term.iter().map(|&at| self.variables[at].label.as_str()).collect::<Vec<_>>().join(":")
    }

    /// The places of the variables that some term still has.
    pub(super) fn used(&self) -> Vec<usize> {
        let lists = self.groups.iter().map(|group| &group.terms).chain([&self.fixed]);
        let mut used: Vec<_> = lists.flat_map(|list| &list.terms).flatten().copied().collect();
        used.sort_unstable();
        used.dedup();
        used
    }
}

impl fmt::Display for Formula {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sum = |list: &Terms| {
            let terms = list.terms.iter().map(|term| format!(" + {}", self.label(term)));
            format!("{}{}", u8::from(list.has_intercept), terms.collect::<String>())
        };
        write!(formatter, "{}", self.response.label)?;
        if let Some(trials) = &self.trials {
            write!(formatter, " | trials({})", trials.label)?;
        }
        write!(formatter, " ~ {}", sum(&self.fixed))?;
        for offset in &self.offsets {
            write!(formatter, " + offset({})", offset.label)?;
        }
        self.groups.iter().try_for_each(|group| {
            let bar = if group.is_correlated { "|" } else { "||" };
            write!(formatter, " + ({} {bar} {})", sum(&group.terms), group.factors.join(":"))
        })
    }
}
