//! Columns, and the tables and priors that are refused or remarked on.

use super::{SIX_ROWS, assert_says, regression};

fn names(formula: &str, text: &str) -> String {
    regression(formula, text, "gaussian", &[]).unwrap().names().join(" ")
}

#[test]
fn factors_give_independent_columns() {
    assert_eq!(names("y ~ g", SIX_ROWS), "Intercept g[b] g[c] sigma");
    assert_eq!(names("y ~ 0 + g", SIX_ROWS), "g[a] g[b] g[c] sigma");
    assert_eq!(names("y ~ 1", SIX_ROWS), "Intercept sigma");
    assert_eq!(names("y ~ x * g", SIX_ROWS), "Intercept x g[b] g[c] x:g[b] x:g[c] sigma");
    assert_eq!(names("y ~ x:g", SIX_ROWS), "Intercept x:g[a] x:g[b] x:g[c] sigma");
    let spelt = "y,k,ok,sigma\n1,10,TRUE,1\n2,9,no,5\n4,9.0,Y,2\n3,10,0,7\n5,9,1,1\n";
    assert_eq!(
        names("y ~ factor(k) + ok + sigma", spelt),
        "Intercept factor(k)[10] ok[yes] `sigma` sigma"
    );
}

#[test]
fn group_terms_have_intercepts_and_nest() {
    assert!(
        names("y ~ (x | g)", SIX_ROWS).starts_with(
            "Intercept sigma sd(Intercept|g) sd(x|g) cor(Intercept,x|g) Intercept|g[a]"
        )
    );
    let nested = names("y ~ (1 | a / b)", "y,a,b\n1,u,1\n2,v,1\n4,u,2\n3,v,1\n");
    assert!(
        nested.ends_with("Intercept|a:b[u:1] Intercept|a:b[u:2] Intercept|a:b[v:1]"),
        "{nested}"
    );
    assert_says(regression("y ~ (1 | g) + (x | g)", SIX_ROWS, "gaussian", &[]), &["(0 + x | g)"]);
}

#[test]
fn missing_values_drop_rows_aloud_and_only_in_used_columns() {
    let text =
        "y,x,g,other\n1,NA,None,\n2,1,None,\n,2,mild,\n4,3,mild,\n3,5,None,\n7,4,,\n5,9,mild,\n";
    let found = regression("y ~ x + g", text, "gaussian", &[]).unwrap();
    assert_eq!(found.row_count(), 4);
    assert_eq!(
        found.notes()[0],
        "Dropped 3 of 7 rows for missing values: 1 in `y`, 1 in `x`, 1 in `g`."
    );
    assert!(found.notes()[1].contains("`None` is taken as a level"));
}

#[test]
fn near_spellings_are_remarked_on_and_a_total_is_refused() {
    let text = "g,y\nK\u{f6}ln,1\nKo\u{308}ln,2\nbonn,4\nBonn.,3\n";
    assert_eq!(names("y ~ g", text), "Intercept g[Bonn.] g[K\u{f6}ln] sigma");
    assert!(
        regression("y ~ g", text, "gaussian", &[]).unwrap().notes()[0].contains("`bonn`, `Bonn.`")
    );
    assert_says(
        regression("y ~ 1", &format!("{text}Total,10\n"), "gaussian", &[]),
        &["line 6", "total"],
    );
}

#[test]
fn bad_cells_are_named() {
    let with = |cell: &str| format!("y,x\n1,1\n0,2\n\n3,{cell}\n2,4\n");
    for (formula, cell, family, problem) in [
        ("y ~ x", "oops", "gaussian", "`oops` in column `x`"),
        ("y ~ x", "n", "gaussian", "`n` in column `x`"),
        ("y ~ x", "inf", "gaussian", "not finite"),
        ("y ~ x", "\"1,234\"", "gaussian", "thousands"),
        ("y ~ log(x)", "0", "gaussian", "`log(x)` is -inf"),
        ("x ~ y", "2.5", "poisson", "whole number"),
        ("y ~ x", "3", "bernoulli", "0 or 1"),
        ("y | trials(x) ~ 1", "2", "binomial", "its trials"),
    ] {
        assert_says(regression(formula, &with(cell), family, &[]), &["line 5", problem]);
    }
    let weights: String = (0..40).map(|row| format!("{row},{} kg\n", row % 15)).collect();
    assert_says(
        regression("y ~ x", &format!("y,x\n{weights}"), "gaussian", &[]),
        &["`0 kg`", "15 levels"],
    );
}

#[test]
fn collinear_columns_are_named() {
    let text = "y,a,b,c,k,g,h\n1,1,5,6,3,u,p\n2,2,3,5,3,u,q\n4,4,4,8,3,v,p\n3,7,1,8,3,v,p\n9,3,9,12,3,u,q\n";
    assert_says(
        regression("y ~ a + b + c", text, "gaussian", &[]),
        &["`c` is collinear with `a`, `b`,"],
    );
    assert_says(regression("y ~ a + k", text, "gaussian", &[]), &["`k` is constant"]);
    assert_says(regression("c ~ a + b", text, "gaussian", &[]), &["give `c` exactly"]);
    let empty_cell = regression("y ~ g * h", text, "gaussian", &[]).unwrap();
    assert!(empty_cell.notes()[0].contains("`g[v]:h[q]`"));
}

#[test]
fn separation_is_named_and_is_an_error_under_flat_priors() {
    for (formula, family, text, named) in [
        ("y ~ a + b", "bernoulli", "y,a,b\n0,1,3\n0,2,1\n1,3,2\n1,4,5\n0,0,4\n", "by `a`."),
        (
            "y ~ a + b",
            "bernoulli",
            "y,a,b\n0,1,-2\n0,-2,1\n1,2,-1\n1,-1,2\n0,3,-4\n1,-3,4\n",
            "`a`, `b`",
        ),
        ("y ~ g", "poisson", "y,g\n0,a\n0,a\n3,b\n0,b\n2,c\n1,c\n", "`g[b]`, `g[c]`"),
    ] {
        let notes = regression(formula, text, family, &[]).unwrap().notes().concat();
        assert!(notes.contains("Separation") && notes.contains(named), "{notes}");
        assert_says(regression(formula, text, family, &["flat"]), &["separation", "improper"]);
    }
    let overlapping = regression("y ~ a", "y,a\n0,1\n1,2\n0,3\n1,4\n", "bernoulli", &["flat"]);
    assert!(overlapping.unwrap().notes().is_empty());
}

#[test]
fn priors_are_set_by_the_narrowest_name() {
    let with = |priors: &[&str]| regression("y ~ g + x + (1 | g)", SIX_ROWS, "gaussian", priors);
    let found =
        with(&["g[c]=cauchy(0,1)", "g ~ normal(0, 3)", "flat", "sd=exponential(2)"]).unwrap();
    let priors: Vec<_> = found.priors().map(|(_, prior)| prior.to_string()).collect();
    assert_eq!(priors, ["flat", "normal(0, 3)", "cauchy(0, 1)", "flat", "flat", "exponential(2)"]);
    assert_says(with(&["sigam=flat"]), &["did you mean `sigma`"]);
    assert_says(with(&["x=normal(0,-1)"]), &["normal(location, sd)"]);
    assert_says(with(&["x=lkj(2)"]), &["`x` cannot"]);
}
