//! Regressions from formulas and tables.

mod fits;
mod inputs;
mod syntax;

use tercet::Error;
use tercet::files::Table;
use tercet::formula::{Priors, Regression};

const SIX_ROWS: &str = "y,g,x\n1,a,1\n3,b,2\n2,c,3\n2.5,a,4\n5,b,5\n4.5,c,7\n";

fn regression(
    formula: &str,
    text: &str,
    family: &str,
    priors: &[&str],
) -> Result<Regression, Error> {
    let priors = priors.iter().try_fold(Priors::default(), |all, prior| all.with(prior))?;
    Regression::new(formula, &Table::from_text(text)?, family.parse()?, &priors)
}

#[track_caller]
fn assert_says<T>(result: Result<T, impl ToString>, parts: &[&str]) {
    let Err(message) = result.map_err(|error| error.to_string()) else { panic!("no error") };
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}
