//! The shortest honest hand-written model: it has its Jacobian, checks its gradient and reads
//! the verdict.

use tercet::model::conjugate::Gamma;
use tercet::plot::{Color, Figure, Layer, Panel};
use tercet::prelude::*;

/// `counts ~ Poisson(rate)` and `rate ~ Exponential(1)`, sampled as `ln rate`.
#[derive(Clone)]
struct Counts(Vec<f64>);

impl LogDensity for Counts {
    fn dim(&self) -> usize {
        1
    }

    fn log_density(&mut self, position: &[f64], gradient: &mut [f64]) -> Result<f64, DensityError> {
        let (ln_rate, rate) = (position[0], position[0].exp());
        let (total, length) = (self.0.iter().sum::<f64>(), self.0.len() as f64);
        let (likelihood, prior, jacobian) = (total * ln_rate - length * rate, -rate, ln_rate);
        gradient[0] = (total - length * rate) - rate + 1.0;
        Ok(likelihood + prior + jacobian)
    }

    fn names(&self) -> Vec<String> {
        vec!["rate".into()]
    }

    fn constrain(&mut self, position: &[f64], values: &mut [f64]) -> Result<(), DensityError> {
        values[0] = position[0].exp();
        Ok(())
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut model = Counts(vec![2.0, 0.0, 3.0, 1.0, 4.0]);
    check_gradient(&mut model, &[0.3])?;
    let fit = Run::new(Nuts::default()).seed(1).sample(&model)?;
    println!("{}", fit.summary());

    // This posterior is known: Gamma(1 + the total count, 1 + the number of counts).
    let exact = Gamma::new(11.0, 6.0)?;
    println!("exact: mean {:.3}, sd {:.3}", exact.mean(), exact.variance().sqrt());
    let density = Layer::curve(0.0, 5.0, |rate| exact.ln_density(rate).exp());
    let panel = Panel::new("Posterior of a Poisson rate")
        .x_label("rate")
        .y_label("density")
        .layer(Layer::histogram(&fit.column("rate")?, 40).label("NUTS draws"))
        .layer(density.color(Color::Black).label("exact"));
    Figure::new(1, [panel]).save("figures/custom_model.svg")?;
    println!("wrote figures/custom_model.svg");
    Ok(())
}
