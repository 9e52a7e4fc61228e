//! The parser, by example and by property.

use std::collections::BTreeSet;

use proptest::prelude::*;
use tercet::formula::{Formula, FormulaError, MOST_NESTING};

use super::assert_says;
use crate::scripted::seeded;

const COLUMNS: [&str; 7] = ["y", "a", "b", "c", "d", "weight", "body mass"];

fn expand(text: &str) -> Result<String, FormulaError> {
    Formula::parse(text, &COLUMNS).map(|formula| formula.to_string())
}

#[test]
fn terms_expand_as_in_r() {
    for (text, expanded) in [
        ("y~a*b*c - a:b:c", "y ~ 1 + a + b + c + a:b + a:c + b:c"),
        ("y ~ (a + b + c)^2 - 1", "y ~ 0 + a + b + c + a:b + a:c + b:c"),
        ("y ~ -1 + a:b + b:a + a:a", "y ~ 0 + a + a:b"),
        ("y ~ a / b / c", "y ~ 1 + a + a:b + a:b:c"),
        ("y ~ . - d - `body mass`", "y ~ 1 + a + b + c + weight"),
        ("log(y) ~ I(a^2) + offset(log(b + 1e-3))", "log(y) ~ 1 + I(a^2) + offset(log(b+1e-3))"),
        ("y ~ (a|b) + (0 + a || c/d)", "y ~ 1 + (1 + a | b) + (0 + a || c) + (0 + a || c:d)"),
        ("cbind(y, a - y) ~ 1", "y | trials(a) ~ 1"),
        ("cbind(y, a) ~ 1", "y | trials(y+a) ~ 1"),
    ] {
        assert_eq!(expand(text).unwrap(), expanded);
    }
}

#[test]
fn mistakes_are_marked_and_explained() {
    assert_eq!(
        expand("y ~ a + wieght").unwrap_err().to_string(),
        "there is no column `wieght`; did you mean `weight`?\n  y ~ a + wieght\n          ^^^^^^"
    );
    assert_says(expand("y ~ a + * b"), &["expected a term", "\n          ^"]);
    assert_says(expand("y ~ body mass"), &["`body mass`", "backquotes"]);
    assert_says(expand("y ~ a^2"), &["I(a^2)"]);
    assert_says(expand("y ~ a * (1 | b)"), &["group term"]);
    assert_says(expand("y ~ 1 | b"), &["needs brackets"]);
    assert_says(expand("y ~ lgo(a)"), &["`log`"]);
}

#[test]
fn nesting_and_expansion_have_limits() {
    let nested =
        |open: &str, depth| expand(&format!("y ~ {}a{}", open.repeat(depth), ")".repeat(depth)));
    assert!(nested("(", MOST_NESTING).is_ok());
    for open in ["(", "log(", "I(-", "I(2^"] {
        assert_says(nested(open, 100_000), &["limit of 32"]);
    }
    assert!(expand(&format!("y ~ I(a{})", "+a".repeat(100_000))).is_ok());
    let names: Vec<_> = (0..60).map(|number| format!("x{number}")).collect();
    for text in [format!("x0 ~ {}", names.join("*")), "x0 ~ .^50".into()] {
        assert_says(Formula::parse(&text, &names), &["limit of 2000 terms"]);
    }
}

/// Text, and its terms as bit sets of variables.
fn algebra() -> impl Strategy<Value = (String, BTreeSet<u8>)> {
    let leaf =
        (0..4_usize).prop_map(|at| (COLUMNS[at + 1].to_string(), BTreeSet::from([1_u8 << at])));
    leaf.prop_recursive(5, 24, 2, |inner| {
        (inner.clone(), 0..4_usize, inner).prop_map(
            |((left_text, left), operator, (right_text, right))| {
                let crossed = left
                    .iter()
                    .flat_map(|left| right.iter().map(move |right| left | right))
                    .collect();
                let terms = [&left | &right, &left - &right, &(&left | &right) | &crossed, crossed];
                (
                    format!("({left_text} {} {right_text})", ["+", "-", "*", ":"][operator]),
                    terms[operator].clone(),
                )
            },
        )
    })
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn expansion_is_the_algebra_of_sets((text, terms) in algebra()) {
        let expanded = expand(&format!("y ~ {text}")).unwrap();
        let bits = |term: &str| term.split(':').map(|name| 1_u8 << (name.as_bytes()[0] - b'a')).sum();
        let found: Vec<u8> = expanded.split(" + ").skip(1).map(bits).collect();
        prop_assert!(found.is_sorted_by_key(|term| term.count_ones()));
        prop_assert_eq!(found.len(), terms.len());
        prop_assert_eq!(BTreeSet::from_iter(found), terms);
    }

    #[test]
    fn any_text_parses_or_has_its_mistake_marked(text in r"(y ?~)?([ab01.é`~+*/:^|(), -]|log\(|offset\(|1e|\PC){0,16}") {
        if let Err(error) = expand(&text) {
            let (formula, span) = error.place.clone().unwrap();
            prop_assert!(formula == text && text.get(span).is_some());
            prop_assert!(error.to_string().ends_with('^'));
        }
    }
}
