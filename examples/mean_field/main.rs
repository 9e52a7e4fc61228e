//! Mean-field inference for the mean and precision of a normal, beside the exact posterior.
//! `docs/mean-field.md` has the derivation.

mod problem;

use problem::{POINTS, Posterior};
use tercet::cavi::{Approximation, ModelFactors};
use tercet::model::conjugate::{Covariance, Gamma, Gaussian, Moments, UnivariateNormal};
use tercet::plot::{Color, Figure, Layer, Panel};
use tercet::prelude::*;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> Result<()> {
    let problem = UnivariateNormal::with_constant_prior(Moments::from_values(&POINTS)?)?;
    let fit = Cavi::default().start("mu", [1.0]).start("tau", [1.0]).fit(&problem::model()?)?;
    let (mean, variance, precision) = problem::factors(&fit.factors).ok_or("no closed form")?;
    let exact = problem.posterior();

    let headings =
        ["mean of mu", "var of mu", "tau shape", "tau scale", "mean of tau", "var of tau"];
    println!("{:10}{}", "", headings.map(|heading| format!("{heading:>13}")).concat());
    print_row("mean-field", mean, variance, precision);
    print_row("exact", exact.mean, exact.mean_variance(), exact.precision);
    println!("\n{fit}");
    let (elbo, evidence) = (fit.elbo, problem.log_evidence());
    println!("ELBO {elbo:.6}, log evidence {evidence:.6}, KL divergence {:.6}", evidence - elbo);

    let nuts = Run::new(Nuts::default()).seed(1).draws(40_000).sample(&OnLanes(Posterior))?;
    println!("\nNUTS on the same posterior:\n{}", nuts.summary());
    figure(&problem, &fit, &nuts)?.save("figures/mean_field.svg")?;
    println!("wrote figures/mean_field.svg");
    Ok(())
}

/// Prints six significant digits.
fn print_row(name: &str, mean: f64, variance: f64, tau: Gamma) {
    let cell = |value: f64| format!("{value:>13.*}", (5.0 - value.log10().floor()) as usize);
    let values = [mean, variance, tau.shape(), tau.scale(), tau.mean(), tau.variance()];
    println!("{name:10}{}", values.map(cell).concat());
}

fn figure(
    problem: &UnivariateNormal,
    fit: &Approximation<ModelFactors>,
    nuts: &Fit,
) -> Result<Figure> {
    let truth = Gaussian::new([10.0], Covariance::from_variances(&[4.0])?)?;
    let true_density = Layer::curve(3.0, 17.0, |x| truth.ln_density(&[x]).exp());
    let data = Panel::new("Ten points from Normal(10, sd 2)")
        .x_label("x")
        .y_label("density")
        .layer(true_density.color(Color::Grey).label("true density"))
        .layer(Layer::markers(POINTS.map(|x| (x, 0.0))).color(Color::Green).label("data"));

    let marginal = |name,
                    (from, to),
                    exact: &dyn Fn(f64) -> f64,
                    factor: &dyn Fn(f64) -> f64|
     -> Result<Panel> {
        let curve =
            |ln_density: &dyn Fn(f64) -> f64| Layer::curve(from, to, |x| ln_density(x).exp());
        Ok(Panel::new(format!("q({name}) and the marginal posterior"))
            .x_label(name)
            .y_label("density")
            .x_range(from, to)
            .layer(Layer::histogram(&nuts.column(name)?, 70).label("NUTS draws"))
            .layer(curve(exact).color(Color::Black).label("exact"))
            .layer(curve(factor).color(Color::Red).label("mean-field")))
    };
    let (mean, variance, precision) = problem::factors(&fit.factors).ok_or("no closed form")?;
    let mean = Gaussian::new([mean], Covariance::from_variances(&[variance])?)?;
    let exact = problem.posterior();
    let mu =
        marginal("mu", (7.3, 13.4), &|mu| exact.mean_ln_density(mu), &|mu| mean.ln_density(&[mu]))?;
    let tau = marginal("tau", (0.0, 0.7), &|tau| exact.precision.ln_density(tau), &|tau| {
        precision.ln_density(tau)
    })?;

    // The start is so far below the rest that it would flatten the curve.
    let trace = || (0..).map(f64::from).zip(fit.trace.iter().copied()).skip(1);
    let evidence = Layer::horizontal(problem.log_evidence()).color(Color::Black).dashed();
    let elbo = Panel::new(format!("ELBO, from {:.0} at the start", fit.trace[0]))
        .x_label("iteration")
        .y_label("ELBO")
        .x_ticks(trace().map(|point| point.0))
        .layer(evidence.label("log evidence"))
        .layer(Layer::line(trace()).color(Color::Red))
        .layer(Layer::markers(trace()).color(Color::Red));
    Ok(Figure::new(2, [data, elbo, mu, tau]))
}
