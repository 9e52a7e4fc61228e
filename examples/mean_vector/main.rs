//! The mean of a multivariate normal with known covariance, in four experiments after the blog
//! post "Estimating the mean vector". `docs/mean-vector.md` has the derivation.

mod density;
mod enough;
mod setting;

use density::LogPosterior;
use setting::{Setting, mean_and_error};
use tercet::model::conjugate::{Gaussian, Moments};
use tercet::model::random::{Purpose, stream};
use tercet::plot::{Color, Figure, Layer, Panel};
use tercet::prelude::*;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const TRUE_MEAN: [f64; 2] = [0.0, 1.5];
const DRAWS: usize = 4_000;
const COUNTS: [usize; 4] = [2, 10, 50, 250];
/// In the order of [`Setting::errors`].
const ESTIMATES: [(&str, Color); 4] = [
    ("posterior mean", Color::Blue),
    ("prior mean", Color::Grey),
    ("data mean", Color::Orange),
    ("diagonal model", Color::Green),
];

fn main() -> Result<()> {
    let setting = Setting::new(2, |_| 0.95)?;
    let rng = |experiment| stream(1, Purpose::Simulation, experiment);
    posteriors(&setting, &mut rng(0))?;
    error_histograms(&setting, &mut rng(1))?;
    paired_differences(&setting, &mut rng(2))?;
    enough::run(&mut rng(3))
}

fn save(figure: Figure, name: &str) -> Result<()> {
    let path = format!("figures/mean_vector_{name}.svg");
    figure.save(&path)?;
    println!("wrote {path}");
    Ok(())
}

fn posteriors(setting: &Setting, rng: &mut Stream) -> Result<()> {
    let [problem, diagonal] = setting.simulate(&TRUE_MEAN, 3, rng)?;
    let density = LogPosterior::on_lanes(&problem);
    let nuts = Run::new(Nuts::default()).seed(1).draws(DRAWS).sample(&density)?;
    let fixed = Nuts::default().step_size(0.01).metric(Metric::Unit).start([0.0; 2]);
    let unadapted =
        Run::new(fixed).seed(1).chains(1).warmup(2_000).draws(DRAWS).sample(&density)?;

    let posterior = problem.posterior();
    println!("{:16}{:>20}{:>36}", "", "mean", "V[1,1], V[1,2], V[2,2]");
    let print_row = |name: &str, mean: &[f64], covariance: &[f64]| {
        let entries = [0, 1, 3].map(|index| format!("{:>12.8}", covariance[index])).concat();
        println!("{name:16}{:>10.4}{:>10.4}{entries}", mean[0], mean[1]);
    };
    print_row("analytic", posterior.mean(), posterior.covariance().matrix().as_slice());
    for (name, fit) in [("NUTS", &nuts), ("NUTS, unadapted", &unadapted)] {
        let draws = Moments::from_rows(2, fit.draws().rows())?;
        let covariance = draws.scatter().clone().scaled((draws.weight() - 1.0).recip());
        print_row(name, &draws.mean(), covariance.as_slice());
        fit.warnings().iter().for_each(|warning| println!("  {warning}"));
    }

    let mut direct = |distribution: &Gaussian| {
        let mut draws = vec![[0.0; 2]; DRAWS];
        draws.iter_mut().for_each(|draw| distribution.draw(rng, draw));
        draws
    };
    let clouds = [
        ("Prior", direct(&setting.prior)),
        ("Posterior of the diagonal model", direct(diagonal.posterior())),
        ("Analytic posterior", direct(posterior)),
        ("NUTS", nuts.draws().rows().map(|row| [row[0], row[1]]).collect()),
    ];
    let marker = |point: &[f64], color, label| {
        Layer::markers([(point[0], point[1])]).color(color).label(label)
    };
    let mut panels = Vec::new();
    for (title, draws) in clouds {
        let mut panel = Panel::new(title)
            .x_label("mu[1]")
            .y_label("mu[2]")
            .layer(
                Layer::scatter(draws.iter().map(|&draw| draw.into()))
                    .color(Color::Sky)
                    .label("draws"),
            )
            .layer(marker(&Moments::from_rows(2, &draws)?.mean(), Color::Blue, "their mean"))
            .layer(marker(&TRUE_MEAN, Color::Black, "true mean"));
        if !panels.is_empty() {
            panel = panel.layer(marker(&problem.data().mean(), Color::Red, "data mean"));
        }
        panels.push(panel);
    }
    let figure = Figure::new(2, panels).share_x().share_y().panel_size(380, 340);
    save(figure.title("Three rows of strongly correlated data"), "posteriors")
}

fn error_histograms(setting: &Setting, rng: &mut Stream) -> Result<()> {
    let mut panels = Vec::new();
    for count in COUNTS {
        let errors = setting.errors(count, 2_000, rng)?;
        // The data mean's errors set the range: from N = 50 on, the prior mean's would crush the
        // others into one bin.
        let limit = 3.5 * mean_and_error(errors[2].iter().copied())?.0;
        let mut panel = Panel::new(format!("N = {count}"))
            .x_label("distance to the true mean")
            .y_label("density");
        for (errors, (name, color)) in errors.iter().zip(ESTIMATES) {
            let histogram = Layer::histogram_between(errors, 0.0, limit, 25);
            panel = panel.layer(histogram.outline().color(color).label(name));
        }
        panels.push(panel.x_range(0.0, 0.99 * limit));
    }
    save(
        Figure::new(2, panels)
            .title("Errors of four estimates, 2,000 repetitions (long tails are cut off)"),
        "errors",
    )
}

fn paired_differences(setting: &Setting, rng: &mut Stream) -> Result<()> {
    println!("\nMean error over 3,000 repetitions, and how often it exceeds the posterior mean's");
    println!("{:>5}{}", "N", ESTIMATES.map(|estimate| format!("{:>17}", estimate.0)).concat());
    let mut panels = Vec::new();
    for count in COUNTS {
        let errors = setting.errors(count, 3_000, rng)?;
        let (best, _) = mean_and_error(errors[0].iter().copied())?;
        print!("{count:>5}{best:>17.4}");
        for (other, (name, color)) in errors.iter().zip(ESTIMATES).skip(1) {
            let excess: Vec<f64> =
                other.iter().zip(&errors[0]).map(|(other, best)| other - best).collect();
            let (mean, _) = mean_and_error(excess.iter().copied())?;
            let worse = 100.0 * excess.iter().filter(|&&excess| excess > 0.0).count() as f64
                / excess.len() as f64;
            print!("{:>10.4}{worse:>6.1}%", best + mean);
            let panel = Panel::new(format!("N = {count}: {name} ({worse:.0}%)"))
                .x_label("its error less the posterior mean's")
                .y_label("density")
                .layer(Layer::histogram(&excess, 40).color(color))
                .layer(Layer::vertical(0.0).color(Color::Black).label("no difference"))
                .layer(Layer::vertical(mean).color(Color::Red).dashed().label("mean difference"));
            panels.push(panel);
        }
        println!();
    }
    let figure = Figure::new(3, panels).panel_size(330, 210);
    save(figure.title("Paired differences in error, with the share of 3,000 repetitions in which each estimate is worse"), "differences")
}
