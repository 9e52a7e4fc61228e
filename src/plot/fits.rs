//! The usual figures of a fit.

use super::density::{are_counts, quantile, sorted, span};
use super::{Color, Figure, Layer, Panel};
use crate::diagnostics::Column;
use crate::draws::select;
use crate::loo::observed_values;
use crate::model::Model;
use crate::model::graph::Role;
use crate::{Error, Fit, Predictor};

/// How many values a figure shows if none is named, and the most that it can.
const PANELS: (usize, usize) = (12, 120);
const ROWS: (usize, usize) = (40, 500);
const PAIRS: (usize, usize) = (4, 10);
const MOST_CHAINS: usize = 16;
/// A longer trace shows the least and the greatest draw of each of this many stretches.
const TRACE_STRETCHES: usize = 150;
const RANK_BINS: usize = 20;
const MOST_DOTS: usize = 1_500;
const REPLICATIONS: usize = 40;
const MOST_NAME: usize = 44;

/// A name cut in the middle to fit a title.
fn short(name: &str) -> String {
    let letters: Vec<_> = name.chars().collect();
    if letters.len() <= MOST_NAME {
        return name.to_owned();
    }
    let ends = [&letters[..MOST_NAME / 2], &letters[letters.len() + 1 - MOST_NAME / 2..]];
    ends.map(String::from_iter).join("…")
}

fn choose<'a>(
    fit: &'a Fit,
    wanted: &[&str],
    (usual, most): (usize, usize),
) -> Result<Vec<&'a str>, Error> {
    let names = fit.draws.names();
    let places = if wanted.is_empty() {
        (0..names.len().min(usual)).collect()
    } else {
        select(names, wanted)?
    };
    if places.len() > most {
        let problem =
            format!("stands for {} values, and this figure holds {most}; name fewer", places.len());
        return Err(Error::setting("names", problem));
    }
    Ok(places.into_iter().map(|at| names[at].as_str()).collect())
}

fn grid(panels: Vec<Panel>) -> Figure {
    Figure::new(if panels.len() == 4 { 2 } else { 3 }, panels).panel_size(380, 250)
}

/// A panel for each value, from its draws.
fn by_chain(
    fit: &Fit,
    names: &[&str],
    draw: impl Fn(Panel, &Column) -> Panel,
) -> Result<Figure, Error> {
    let panel = |name| Ok(draw(Panel::new(short(name)), &fit.column(name)?));
    let figure =
        grid(choose(fit, names, PANELS)?.into_iter().map(panel).collect::<Result<_, Error>>()?);
    Ok(match fit.draws.chains() {
        chains if chains > MOST_CHAINS => {
            figure.title(format!("The first {MOST_CHAINS} of {chains} chains"))
        }
        _ => figure,
    })
}

/// At most about `2 * stretches` points of a series, with its peaks and troughs among them.
fn envelope(series: &[f64], stretches: usize) -> Vec<(f64, f64)> {
    let size = series.len().div_ceil(stretches).max(1);
    let mut places = Vec::new();
    for start in (0..series.len()).step_by(size) {
        let stretch = || start..series.len().min(start + size);
        let order = |a: &usize, b: &usize| series[*a].total_cmp(&series[*b]);
        places.extend([stretch().min_by(order), stretch().max_by(order)].into_iter().flatten());
    }
    places.sort_unstable();
    places.dedup();
    places.into_iter().map(|at| (at as f64, series[at])).collect()
}

/// The draws of each chain in order. Chains that mix look alike, with no trend.
pub fn trace(fit: &Fit, names: &[&str]) -> Result<Figure, Error> {
    by_chain(fit, names, |panel, column| {
        let chains = column.chains().take(MOST_CHAINS).enumerate();
        chains.fold(panel.x_label("draw"), |panel, (chain, draws)| {
            let points = envelope(draws, TRACE_STRETCHES).into_iter().map(|(at, y)| (at + 1.0, y));
            panel.layer(Layer::line(points).faint().color(Color::series(chain)))
        })
    })
}

/// A histogram of each chain's ranks among all draws. Chains that mix give flat ones.
pub fn rank(fit: &Fit, names: &[&str]) -> Result<Figure, Error> {
    by_chain(fit, names, |panel, column| {
        let all = sorted(column);
        let histogram = |draws: &[f64]| {
            let mut shares = [0.0; RANK_BINS];
            for value in draws.iter().filter(|value| value.is_finite()) {
                let place = |count: usize| (RANK_BINS * count) as f64 / all.len() as f64;
                let low = place(all.partition_point(|other| other < value));
                let high = place(all.partition_point(|other| other <= value));
                // Tied draws are spread over all the ranks that they share.
                for (bin, share) in
                    shares.iter_mut().enumerate().take(high.ceil() as usize).skip(low as usize)
                {
                    let overlap = high.min(bin as f64 + 1.0) - low.max(bin as f64);
                    *share += overlap / (high - low) * RANK_BINS as f64 / draws.len() as f64;
                }
            }
            shares
        };
        let chains: Vec<_> = column.chains().take(MOST_CHAINS).map(histogram).collect();
        let tallest = chains.as_flattened().iter().copied().fold(1.5, f64::max);
        let panel = panel.rows((1..=chains.len()).map(|chain| chain.to_string()));
        let panel = panel.x_range(0.0, 1.0).x_label("rank among all draws").y_label("chain");
        chains.iter().enumerate().fold(panel, |panel, (chain, shares)| {
            let (base, color) = (chain as f64 + 0.35, Color::series(chain));
            let corner = |bin: usize, side| {
                ((bin + side) as f64 / RANK_BINS as f64, base - 0.9 * shares[bin] / tallest)
            };
            let tops = || (0..RANK_BINS).flat_map(|bin| [corner(bin, 0), corner(bin, 1)]);
            let bars = Layer::band(tops().map(|(x, top)| (x, base, top))).color(color);
            panel.layer(bars).layer(Layer::line(tops()).faint().color(color))
        })
    })
    .map(|figure| if fit.draws.chains() > 10 { figure.panel_size(380, 340) } else { figure })
}

/// The posterior density of each value.
pub fn density(fit: &Fit, names: &[&str]) -> Result<Figure, Error> {
    overlay(&[("", fit)], names)
}

fn labelled(layer: Layer, series: usize, label: &str) -> Layer {
    let layer = layer.color(Color::series(series));
    if label.is_empty() { layer } else { layer.label(short(label)) }
}

fn first<'a>(fits: &[(&str, &'a Fit)]) -> Result<&'a Fit, Error> {
    fits.first().map(|pair| pair.1).ok_or_else(|| Error::setting("fits", "is empty"))
}

/// The densities of each value under several named fits, such as those of different engines.
pub fn overlay(fits: &[(&str, &Fit)], names: &[&str]) -> Result<Figure, Error> {
    let panel = |name| {
        fits.iter().enumerate().try_fold(
            Panel::new(short(name)),
            |panel, (series, (label, fit))| {
                Ok(panel
                    .layer(labelled(Layer::density(&fit.column(name)?), series, label))
                    .layer(Layer::horizontal(0.0).faint().color(Color::Grey)))
            },
        )
    };
    Ok(grid(
        choose(first(fits)?, names, PANELS)?
            .into_iter()
            .map(panel)
            .collect::<Result<_, Error>>()?,
    ))
}

/// The median and central 90% of each value on one axis, under one or more named fits.
pub fn forest(fits: &[(&str, &Fit)], names: &[&str]) -> Result<Figure, Error> {
    let names = choose(first(fits)?, names, ROWS)?;
    let mut panel = Panel::new("")
        .rows(names.iter().map(|name| short(name)))
        .x_label("median and 90% interval");
    for (series, (label, fit)) in fits.iter().enumerate() {
        let offset = 0.7 * ((series as f64 + 0.5) / fits.len() as f64 - 0.5);
        let row = |(row, name): (usize, &&str)| {
            let draws = sorted(&fit.column(name)?);
            let [low, middle, high] = [0.05, 0.5, 0.95].map(|at| quantile(&draws, at));
            Ok((row as f64 + offset, low, middle, high))
        };
        let rows = names.iter().enumerate().map(row).collect::<Result<Vec<_>, Error>>()?;
        panel = panel.layer(labelled(Layer::intervals(rows), series, label));
    }
    let height = 70 + names.len() * (10 + 8 * fits.len());
    Ok(Figure::new(1, [panel]).panel_size(760, height.try_into().unwrap_or(u16::MAX)))
}

/// Each value against each other one, with the draws of divergent transitions marked.
pub fn pairs(fit: &Fit, names: &[&str]) -> Result<Figure, Error> {
    let names = choose(fit, names, PAIRS)?;
    let columns = names.iter().map(|name| fit.column(name)).collect::<Result<Vec<_>, _>>()?;
    let (total, flags) = (fit.draws.total(), fit.statistics.column("divergent").ok());
    let divergent: Vec<_> =
        (0..total).filter(|&at| flags.as_ref().is_some_and(|flags| flags[at] != 0.0)).collect();
    let label = format!("{} divergent", divergent.len());
    let panel = |place: usize| {
        let (row, column) = (place / names.len(), place % names.len());
        let panel = Panel::new("").x_label(short(names[column]));
        if row == column {
            return panel.y_label("density").layer(Layer::density(&columns[row]));
        }
        let point = |at: usize| (columns[column][at], columns[row][at]);
        let cloud = (0..total).step_by(total.div_ceil(MOST_DOTS)).map(point);
        let panel = panel.y_label(short(names[row])).layer(Layer::scatter(cloud));
        let marked = divergent.iter().step_by(divergent.len().div_ceil(MOST_DOTS / 5).max(1));
        let marks = Layer::markers(marked.map(|&at| point(at))).color(Color::Red).label(&label);
        if divergent.is_empty() { panel } else { panel.layer(marks) }
    };
    Ok(Figure::new(names.len(), (0..names.len().pow(2)).map(panel)).panel_size(285, 240))
}

/// The spread of a Hamiltonian sampler's energy, and of its change between draws. If the second
/// is much the narrower, the tails are explored slowly.
pub fn energy(fit: &Fit) -> Result<Figure, Error> {
    let refusal = |_| Error::setting("fit", "has no energies; pass one that NUTS made");
    let energy = fit.statistics.column("energy").map_err(refusal)?;
    let mean = energy.mean();
    let changes = energy.chains().flat_map(|chain| chain.array_windows().map(|[a, b]| b - a));
    let panel = Panel::new("")
        .x_label("energy")
        .layer(Layer::density(&energy.map(|value| value - mean)).label("about its mean"))
        .layer(
            Layer::density(&changes.collect::<Vec<_>>())
                .color(Color::Orange)
                .label("change between draws"),
        );
    Ok(Figure::new(1, [panel]).panel_size(570, 300))
}

/// An approximation's ELBO by iteration.
pub fn elbo(fit: &Fit) -> Result<Figure, Error> {
    let Some(&last) = fit.elbo.last() else {
        return Err(Error::setting("fit", "has no ELBO; pass one that a variational engine made"));
    };
    let line = || Layer::line(envelope(&fit.elbo, 2 * TRACE_STRETCHES));
    let end = Layer::markers([((fit.elbo.len() - 1) as f64, last)]);
    let climb = Panel::new("ELBO").x_label("iteration").layer(line()).layer(end);
    let gaps = envelope(&fit.elbo, 2 * TRACE_STRETCHES)
        .into_iter()
        .map(|(at, elbo)| (at, (last - elbo).abs()));
    let gap = Panel::new("Distance from its last value").x_label("iteration").log_y();
    Ok(Figure::new(2, [climb, gap.layer(Layer::line(gaps))]))
}

/// The density of an observed variable's data, over those of 40 replications from the fit.
pub fn predictive_check(fit: &Fit, model: &Model, observed: &str) -> Result<Figure, Error> {
    let variable = model.structure().with_role(Role::Observed).find(|each| each.1.name == observed);
    let refusal = || Error::Unmatched(format!("the model observes no `{observed}`"));
    let data = observed_values(model, variable.ok_or_else(refusal)?.1)?;
    let plan = Predictor::new(model).keep([observed]).given(fit)?;
    let (total, width) = (fit.draws.total(), plan.names.len());
    let count = REPLICATIONS.min(total);
    let mut values = vec![0.0; count * width];
    plan.fill(&mut values, |replication| replication * total / count)?;
    let (seen, replicated) = (sorted(&data), sorted(&values));
    let are_counts = are_counts(&seen) && are_counts(&replicated);
    let layers = values
        .chunks(width)
        .map(|values| Layer::density_of(values, are_counts).faint().color(Color::Sky));
    let panel = layers.fold(Panel::new("").x_label(short(observed)), |panel, layer| {
        panel.layer(layer.label("replicated"))
    });
    // A wild replication must not squeeze the data out of sight.
    let (low, high) = span(&seen);
    let (least, most) = span(&replicated);
    let reach = if low < high { high - low } else { f64::INFINITY };
    let (left, right) = (low.min(least.max(low - reach)), high.max(most.min(high + reach)));
    let margin = if are_counts { 0.6 } else { 0.0 };
    let panel = panel.x_range(left - margin, right + margin).y_label("density");
    Ok(Figure::new(
        1,
        [panel.layer(Layer::density_of(&data, are_counts).color(Color::Black).label("observed"))],
    )
    .panel_size(570, 300))
}
