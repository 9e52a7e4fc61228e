//! The twelve posteriors of `benches/peers/MODELS.md`.

use std::error::Error;

use tercet::model::builder::Builder;
use tercet::model::graph::Shape;
use tercet::prelude::*;

use super::data::Data;

type Outcome = Result<(), String>;
type Definition = fn(&Builder, &Data) -> Outcome;

pub const MODELS: [(&str, Definition); 12] = [
    ("eight_schools", eight_schools),
    ("earnings", earnings),
    ("diamonds", diamonds),
    ("ark", ark),
    ("garch", garch),
    ("gp_pois", gp_pois),
    ("mixture", mixture),
    ("hmm", hmm),
    ("wells", wells),
    ("radon", radon),
    ("irt", irt),
    ("volatility", volatility),
];

pub fn build(name: &str, data: &Data) -> Result<Model, Box<dyn Error>> {
    let known = MODELS.iter().find(|model| model.0 == name);
    let m = Model::builder();
    known.ok_or_else(|| format!("there is no model named `{name}`"))?.1(&m, data)?;
    Ok(m.build()?)
}

fn eight_schools(m: &Builder, data: &Data) -> Outcome {
    let mu = m.param("mu", Normal::new(0.0, 5.0));
    let tau = m.param("tau", HalfCauchy::new(5.0));
    let z = m.params("z", data.count("J")?, Normal::new(0.0, 1.0));
    let theta = m.derived("theta", mu + tau * z);
    m.observe("y", Normal::new(theta, data.get("sigma")?), data.get("y")?);
    Ok(())
}

fn earnings(m: &Builder, data: &Data) -> Outcome {
    let (height, male) = (m.value(data.get("height")?), m.value(data.get("male")?));
    let beta = m.params("beta", 4, Flat::new());
    let sigma = m.param("sigma", Flat::positive());
    let mean = beta.at(0) + m.columns([height, male, height * male]).dot(beta.slice(1..));
    m.observe("log_earn", Normal::new(mean, sigma), m.value(data.get("earn")?).ln());
    Ok(())
}

fn diamonds(m: &Builder, data: &Data) -> Outcome {
    let (x, width) = (data.get("X")?, data.count("K")?);
    let column = |k| m.value(x.iter().skip(k).step_by(width).copied().collect::<Vec<_>>());
    let design = m.columns((1..width).map(column).map(|column| column - column.mean()));
    let b = m.params("b", width - 1, Normal::new(0.0, 1.0));
    let intercept = m.param("Intercept", StudentT::new(3.0, 8.0, 10.0));
    let sigma = m.param("sigma", HalfStudentT::new(3.0, 10.0));
    m.observe("Y", Normal::new(intercept + design.dot(b), sigma), data.get("Y")?);
    Ok(())
}

fn ark(m: &Builder, data: &Data) -> Outcome {
    let (y, order, length) = (m.value(data.get("y")?), data.count("K")?, data.count("T")?);
    let lags = m.columns((1..=order).map(|lag| y.slice(order - lag..length.saturating_sub(lag))));
    let alpha = m.param("alpha", Normal::new(0.0, 10.0));
    let beta = m.params("beta", order, Normal::new(0.0, 10.0));
    let sigma = m.param("sigma", HalfCauchy::new(2.5));
    m.observe("y", Normal::new(alpha + lags.dot(beta), sigma), y.slice(order..));
    Ok(())
}

fn garch(m: &Builder, data: &Data) -> Outcome {
    let (y, first_sd) = (m.value(data.get("y")?), m.value(data.get("sigma1")?));
    let mu = m.param("mu", Flat::new());
    let alpha0 = m.param("alpha0", Flat::positive());
    let alpha1 = m.param("alpha1", Flat::new().truncated(0.0, 1.0));
    let beta1 = m.param("beta1", Flat::new().truncated(0.0, 1.0 - alpha1));
    let shocks = (y.slice(..data.count("T")? - 1) - mu).square();
    let variance = m.stack([first_sd.square(), alpha0 + alpha1 * shocks]).recur([beta1]);
    m.observe("y", Normal::with_variance(mu, variance), y);
    Ok(())
}

fn gp_pois(m: &Builder, data: &Data) -> Outcome {
    let x = m.value(data.get("x")?);
    let rho = m.param("rho", Gamma::with_rate(25.0, 4.0));
    let alpha = m.param("alpha", HalfNormal::new(2.0));
    let z = m.params("z", data.count("N")?, Normal::new(0.0, 1.0));
    let kernel = alpha.square() * ((x.as_column() - x).square() / (-2.0 * rho.square())).exp();
    let f = m.derived("f", kernel.add_diagonal(1e-10).cholesky().dot(z));
    m.observe("k", Poisson::log(f), data.get("k")?);
    Ok(())
}

fn mixture(m: &Builder, data: &Data) -> Outcome {
    let mu = m.params("mu", 2, Normal::new(0.0, 2.0).ordered());
    let sigma = m.params("sigma", 2, HalfNormal::new(2.0));
    let theta = m.param("theta", Beta::new(5.0, 5.0));
    let components = [0, 1].map(|k| Normal::new(mu.at(k), sigma.at(k)));
    m.observe("y", Mixture::new([theta, 1.0 - theta], components), data.get("y")?);
    Ok(())
}

fn hmm(m: &Builder, data: &Data) -> Outcome {
    let rows = ["theta1", "theta2"].map(|name| m.param(name, Dirichlet::new([1.0, 1.0])));
    let mu = m.param("mu", Normal::new([3.0, 10.0], 1.0).above(0.0).ordered());
    let emissions = [0, 1].map(|k| Normal::new(mu.at(k), 1.0));
    m.observe("y", HiddenMarkov::new([0.5, 0.5], m.rows(rows), emissions), data.get("y")?);
    Ok(())
}

fn wells(m: &Builder, data: &Data) -> Outcome {
    let centred = |name| data.get(name).map(|values| m.value(values)).map(|x| x - x.mean());
    let (d, a, e) = (centred("dist")? / 100.0, centred("arsenic")?, centred("educ")? / 4.0);
    let alpha = m.param("alpha", Flat::new());
    let beta = m.params("beta", 6, Flat::new());
    let eta = alpha + m.columns([d, a, e, d * a, d * e, a * e]).dot(beta);
    m.observe("switched", Bernoulli::logit(eta), data.get("switched")?);
    Ok(())
}

fn radon(m: &Builder, data: &Data) -> Outcome {
    let county = m.value(data.get("county_idx")?) - 1.0;
    let [mu_alpha, beta] = ["mu_alpha", "beta"].map(|name| m.param(name, Normal::new(0.0, 10.0)));
    let [sigma_alpha, sigma_y] =
        ["sigma_alpha", "sigma_y"].map(|name| m.param(name, HalfNormal::new(1.0)));
    let z = m.params("z", data.count("J")?, Normal::new(0.0, 1.0));
    let alpha = m.derived("alpha", mu_alpha + sigma_alpha * z);
    let mean = alpha.at(county) + beta * data.get("floor_measure")?;
    m.observe("log_radon", Normal::new(mean, sigma_y), data.get("log_radon")?);
    Ok(())
}

fn irt(m: &Builder, data: &Data) -> Outcome {
    let (items, people) = (data.count("I")?, data.count("J")?);
    let spread = |name| m.param(name, HalfCauchy::new(2.0));
    let theta = m.params("theta", people, Normal::new(0.0, spread("sigma_theta")));
    let a = m.params("a", items, LogNormal::new(0.0, spread("sigma_a")));
    let mu_b = m.param("mu_b", Normal::new(0.0, 5.0));
    let b = m.params("b", items, Normal::new(mu_b, spread("sigma_b")));
    let answers = m.value(data.get("y")?).reshape(Shape::Matrix(people, items));
    m.observe("y", Bernoulli::logit(a * (theta.as_column() - b)), answers);
    Ok(())
}

fn volatility(m: &Builder, data: &Data) -> Outcome {
    let mu = m.param("mu", Cauchy::new(0.0, 10.0));
    let phi = m.param("phi", Uniform::new(-1.0, 1.0));
    let sigma = m.param("sigma", HalfCauchy::new(5.0));
    let z = m.params("z", data.count("T")?, Normal::new(0.0, 1.0));
    let shocks = m.stack([z.at(0) / (1.0 - phi.square()).sqrt(), z.slice(1..)]);
    let h = m.derived("h", mu + sigma * shocks.recur([phi]));
    m.observe("y", Normal::new(0.0, (h / 2.0).exp()), data.get("y")?);
    Ok(())
}
