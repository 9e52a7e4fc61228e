//! One posterior, four ways: the mean vector and precision matrix of penguin measurements, in
//! closed form and by NUTS, two-block Gibbs and CAVI. Then a hierarchical model under each engine.

mod density;
mod hierarchy;
mod penguins;

use std::time::Instant;

use tercet::model::conjugate::{Gamma, MultivariateNormal, NormalGamma, NormalWishart};
use tercet::plot::{Color, Figure, Layer, Panel};
use tercet::prelude::*;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Far more than a default run keeps, so that an error of 1% in a spread shows.
const DRAWS: usize = 100_000;

struct Exact {
    name: String,
    mean: f64,
    sd: f64,
}

struct Timed {
    engine: &'static str,
    fit: Fit,
    seconds: f64,
}

fn timed<T: Sync>(
    name: &'static str,
    run: Run<impl Engine<T> + Sync>,
    target: &T,
) -> Result<Timed> {
    let clock = Instant::now();
    let fit = run.draws(DRAWS).sample(target)?;
    Ok(Timed { engine: name, fit, seconds: clock.elapsed().as_secs_f64() })
}

fn main() -> Result<()> {
    let (prior, data) = penguins::prior_and_data()?;
    println!("{} female chinstrap penguins (Palmer Station LTER, CC0).", data.count());
    println!("1: bill length (mm), 2: bill depth (mm), 3: flipper length (mm), 4: body mass (g)\n");
    let density = OnLanes(density::NormalRows::<4>::new(&prior, &data));
    let problem = MultivariateNormal::new(prior, data)?;
    let posterior = problem.posterior().ok_or("the prior is not jointly conjugate")?;

    // Under one seed, Gibbs and CAVI would share their random numbers, and so their errors.
    let runs = [
        timed("NUTS", Run::new(Nuts::default()).seed(1), &density)?,
        timed("Gibbs", Run::new(Gibbs::default()).seed(2), &problem)?,
        timed("CAVI", Run::new(Cavi::default()).seed(3), &problem)?,
    ];
    let exact = exact_moments(posterior);
    print_tables(&exact, &runs)?;
    figure(posterior, &exact, &runs)?.save("figures/compare.svg")?;
    println!("\nwrote figures/compare.svg\n");
    hierarchy::compare()
}

/// The means, and the lower triangle of the precision.
fn exact_moments(posterior: &NormalWishart) -> Vec<Exact> {
    let means = posterior.mean.iter().zip(posterior.mean_sds()).zip(1..);
    let means = means.map(|((&mean, sd), index)| Exact { name: format!("mu[{index}]"), mean, sd });
    let (centres, sds) = (posterior.precision.mean(), posterior.precision.sds());
    let entries = (0..4).flat_map(|column| (column..4).map(move |row| (row, column)));
    let precisions = entries.map(|entry| Exact {
        name: format!("precision[{},{}]", entry.0 + 1, entry.1 + 1),
        mean: centres[entry],
        sd: sds[entry],
    });
    means.chain(precisions).collect()
}

/// `value` to `digits` significant digits.
fn significant(value: f64, digits: i32) -> String {
    match value.abs().log10().floor() as i32 {
        power @ -2.. => format!("{value:.*}", (digits - 1 - power).max(0) as usize),
        _ => format!("{value:.*e}", digits as usize - 1),
    }
}

fn print_tables(exact: &[Exact], runs: &[Timed]) -> Result<()> {
    let pair = |mean, sd| format!("{:>11}{:>9}", significant(mean, 4), significant(sd, 3));
    let engines: String = runs.iter().map(|run| format!("{:>11}{:15}", run.engine, "")).collect();
    println!("{:14}{:>11}{:9}{}", "", "exact", "", engines.trim_end());
    let heading = format!("{:>11}{:>9}", "mean", "sd");
    println!("{:14}{heading}{}", "", format!("{heading}{:>6}", "z").repeat(runs.len()));
    for Exact { name, mean, sd } in exact {
        print!("{name:14}{}", pair(*mean, *sd));
        for run in runs {
            let found = run.fit.summary().get(name)?;
            print!("{}{:>6.1}", pair(found.mean, found.sd), (found.mean - mean) / found.mcse_mean);
        }
        println!();
    }
    println!("z is the error of the mean in Monte Carlo standard errors.\n");
    print_speeds(runs);
    Ok(())
}

fn print_speeds(runs: &[Timed]) {
    println!("{:8}{:>8}{:>10}{:>11}{:>12}  checks", "", "draws", "time (ms)", "least ESS", "ESS/s");
    for Timed { engine, fit, seconds } in runs {
        let (draws, ess) = (fit.draws().total(), fit.summary().min_ess());
        let verdict = if fit.is_reliable() { "passed" } else { "FAILED" };
        let (milliseconds, speed) = (1e3 * seconds, ess / seconds);
        println!("{engine:8}{draws:>8}{milliseconds:>10.1}{ess:>11.0}{speed:>12.0}  {verdict}");
    }
    for Timed { engine, fit, .. } in runs {
        fit.warnings().iter().for_each(|warning| println!("{engine}: {warning}"));
        fit.notes().iter().for_each(|note| println!("{engine}: {note}"));
    }
}

fn figure(posterior: &NormalWishart, exact: &[Exact], runs: &[Timed]) -> Result<Figure> {
    // One coordinate of a Normal-Wishart mean has the marginal of a Normal-Gamma one.
    let (wishart, mass) = (&posterior.precision, &exact[3]);
    let precision = Gamma::new((wishart.degrees() - 3.0) / 2.0, wishart.rate()[(3, 3)] / 2.0)?;
    let marginal = NormalGamma { mean: mass.mean, weight: posterior.weight, precision };
    let (low, high) = (mass.mean - 3.6 * mass.sd, mass.mean + 3.6 * mass.sd);
    let curve = Layer::curve(low, high, |mu| marginal.mean_ln_density(mu).exp());

    let mut densities =
        Panel::new("Posterior of the mean body mass").x_label("mu[4] (g)").y_label("density");
    let rows = |title, label, exact_value| {
        let names = exact.iter().map(|exact| &exact.name);
        Panel::new(title)
            .x_label(label)
            .rows(names)
            .layer(Layer::vertical(exact_value).color(Color::Black))
    };
    let mut means = rows("Means", "error / exact sd, ± 2 MCSE", 0.0);
    let mut sds = rows("Standard deviations", "sd / exact sd", 1.0);
    for (index, run) in runs.iter().enumerate() {
        let (color, shift) = (Color::series(index), 0.24 * (index as f64 - 1.0));
        let draws = Layer::histogram_between(&run.fit.column(&mass.name)?, low, high, 35);
        densities = densities.layer(draws.outline().color(color));
        let (mut errors, mut ratios) = (Vec::new(), Vec::new());
        for (row, Exact { name, mean, sd }) in exact.iter().enumerate() {
            let (found, y) = (run.fit.summary().get(name)?, row as f64 + shift);
            let (error, margin) = ((found.mean - mean) / sd, 2.0 * found.mcse_mean / sd);
            errors.push((y, error - margin, error, error + margin));
            ratios.push((found.sd / sd, y));
        }
        means = means.layer(Layer::intervals(errors).color(color).label(run.engine));
        sds = sds.layer(Layer::markers(ratios).color(color));
    }
    let densities = densities.x_range(low, high).layer(curve.color(Color::Black).label("exact"));
    let figure =
        Figure::new(3, [densities, means.x_range(-0.045, 0.045), sds]).panel_size(340, 420);
    Ok(figure.title("Chinstrap penguins: three engines against the exact posterior"))
}
