//! Posteriors and predictions. A correct sampler fails one of the checks here for about 1 seed in
//! 2,000: there are some 70, each at 4.5 standard errors.

use tercet::engines::gibbs_plan;
use tercet::files::Table;
use tercet::formula::Regression;
use tercet::prelude::*;

use super::{SIX_ROWS, assert_says, regression};

fn nuts(regression: &Regression) -> Fit {
    regression.run(Nuts::default()).seed(1).sample(regression.model()).unwrap()
}

#[track_caller]
fn assert_means(draws: &Draws, truths: &[f64]) {
    for ((name, found), truth) in Summary::of(draws).rows().zip(truths) {
        assert!(
            (found.mean - truth).abs() < 4.5 * found.mcse_mean,
            "{name}: {found:?}, not {truth}"
        );
    }
}

const LEAST_SQUARES: [f64; 4] = [0.2426470588, 1.6470588235, -0.0073529412, 0.6029411765];
const KNOWN_NOISE: [&str; 2] = ["flat", "sigma=lognormal(-2, 0.001)"];

#[test]
fn flat_priors_give_least_squares_in_every_engine_and_prediction_keeps_the_coding() {
    let found = regression("y ~ g + x", SIX_ROWS, "gaussian", &KNOWN_NOISE).unwrap();
    let gibbs = found.run(Gibbs::default()).seed(1).sample(found.model()).unwrap();
    let cavi = found.run(Cavi::default()).seed(1).sample(found.model()).unwrap();
    let rows = |text: &str| found.new_rows(&Table::from_text(text).unwrap());
    for fit in [nuts(&found), gibbs, cavi] {
        assert_means(fit.draws(), &LEAST_SQUARES);
        assert_means(&rows("x,g\n2,c\n").unwrap().expect(&fit).unwrap(), &[1.4411764706]);
    }
    assert_says(rows("x,g\n2,c\n2,d\n"), &["line 3", "no level `d` of `g`"]);
    assert_says(rows("X,g\n2,c\n"), &["no column `x`", "`X`"]);
}

#[test]
fn other_codings_give_the_same_least_squares() {
    let [intercept, b, c, slope] = LEAST_SQUARES;
    let cells = regression("y ~ 0 + g + x", SIX_ROWS, "gaussian", &KNOWN_NOISE).unwrap();
    assert_means(nuts(&cells).draws(), &[intercept, intercept + b, intercept + c, slope]);
    let scaled =
        regression("y ~ g + scale(x) + offset(2 * x)", SIX_ROWS, "gaussian", &KNOWN_NOISE).unwrap();
    let new = scaled.new_rows(&Table::from_text("x,g\n2,c\n").unwrap()).unwrap();
    assert_means(&new.expect(&nuts(&scaled)).unwrap(), &[1.4411764706]);
    // With the intercept held at 1, the slope is sum(x·(y - 1)) / sum(x²).
    let held = regression(
        "y ~ x",
        SIX_ROWS,
        "gaussian",
        &[KNOWN_NOISE[0], KNOWN_NOISE[1], "Intercept=normal(1, 1e-4)"],
    );
    assert_means(nuts(&held.unwrap()).draws(), &[1.0, 57.5 / 104.0]);
}

#[test]
fn rows_of_a_new_group_share_its_effect() {
    let known = [
        "Intercept=normal(0, 0.001)",
        "sigma=lognormal(0, 0.001)",
        "sd=lognormal(0.693147, 0.001)",
    ];
    let found = regression("y ~ (1 | g)", SIX_ROWS, "gaussian", &known).unwrap();
    let rows = found.new_rows(&Table::from_text("g\nnew\nnew\nother\n").unwrap()).unwrap();
    let draws = rows.predict(&nuts(&found)).unwrap();
    let products = draws.rows().flat_map(|row| [row[0] * row[0], row[0] * row[1], row[0] * row[2]]);
    let names = ["variance", "within", "between"].map(String::from).to_vec();
    assert_means(&Draws::new(names, vec![products.collect()]).unwrap(), &[5.0, 4.0, 0.0]);
}

#[test]
fn correlated_effects_have_their_prior_when_the_data_say_nothing() {
    let text = "y,n,x,z,g\n0,0,1,3,a\n0,0,2,1,b\n0,0,4,4,a\n0,0,3,9,b\n";
    let priors =
        ["sd(Intercept|g)=lognormal(0.693147, 0.001)", "sd=lognormal(0, 0.001)", "cor=lkj(3)"];
    let found = regression("y | trials(n) ~ 0 + (x + z | g)", text, "binomial", &priors).unwrap();
    let fit = nuts(&found);
    // Under LKJ(3) in 3 dimensions a correlation has variance 1/8.
    let moments = fit.draws().rows().flat_map(|row| {
        [
            row[5] * row[5],
            row[6] * row[6],
            row[10] * row[10],
            row[3] * row[6] * row[8],
            row[5] * row[8] * row[10],
        ]
    });
    let names = (0..5).map(|at| at.to_string()).collect();
    assert_means(
        &Draws::new(names, vec![moments.collect()]).unwrap(),
        &[0.125, 4.0, 1.0, 0.25, 0.125],
    );
}

#[test]
fn flat_intercepts_of_counts_have_their_closed_forms() {
    // The means of the log of a gamma variable, and of the log odds of a beta one.
    let digamma =
        |count: u32| (1..count).map(|term| 1.0 / f64::from(term)).sum::<f64>() - 0.5772156649;
    let text = "y,n,ok\n3,5,yes\n0,4,no\n6,9,TRUE\n2,8,y\n1,4,no\n";
    for (formula, family, truth) in [
        ("y ~ offset(log(n))", "poisson", digamma(12) - 30_f64.ln()),
        ("y ~ offset(log(n))", "negbinomial", digamma(12) - 30_f64.ln()),
        ("cbind(y, n - y) ~ 1", "binomial", digamma(12) - digamma(18)),
        ("ok ~ 1", "bernoulli", digamma(3) - digamma(2)),
    ] {
        let priors = ["flat", "shape=lognormal(15, 0.1)"];
        let found =
            regression(formula, text, family, &priors[..1 + usize::from(family == "negbinomial")]);
        assert_means(nuts(&found.unwrap()).draws(), &[truth]);
    }
    let symmetric = regression("y ~ 1", "y\n1\n4\n5\n6\n9\n", "student", &[]).unwrap();
    assert_means(nuts(&symmetric).draws(), &[5.0]);
}

#[test]
fn default_priors_follow_the_units_and_stay_weak_beside_a_calendar_year() {
    let table = |unit: f64, origin: f64| {
        let row = |at: u32| {
            let (x, g) = (f64::from(at / 2), f64::from(at % 2));
            let noise = [0.5, -0.5, -0.5, 0.5][(at / 2 % 4) as usize];
            format!(
                "{},{},{}\n",
                unit * (x + 2.0 * g * x + noise + origin),
                x + origin,
                ["a", "b"][(at % 2) as usize]
            )
        };
        format!("y,x,g\n{}", (0..80).map(row).collect::<String>())
    };
    for (unit, origin) in [(1.0, 0.0), (1e-12, 2000.0), (1e12, 2000.0)] {
        let fit = nuts(&regression("y ~ x * g", &table(unit, origin), "gaussian", &[]).unwrap());
        assert!(fit.is_reliable(), "{}", fit.summary());
        assert_means(fit.draws(), &[0.0, unit, -2.0 * unit * origin, 2.0 * unit]);
    }
}

#[test]
fn gibbs_draws_all_gaussian_coefficients_and_effects_together() {
    let found = regression("y ~ x + (1 | g)", SIX_ROWS, "gaussian", &[]).unwrap();
    let plan = gibbs_plan(found.model()).unwrap().to_string();
    let is_whole = |line: &str| {
        line.contains("scaled x, scaled Intercept, scaled Intercept|g") && line.contains("Gaussian")
    };
    assert!(plan.lines().any(is_whole) && !plan.contains("NUTS"), "{plan}");
}
