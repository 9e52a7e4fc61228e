//! One HTML page on a fit: the verdict, the estimates, and the figures behind them.

mod page;

use std::path::Path;

use self::page::Page;
use crate::diagnostics::{Estimate, HEADER, LEAST_ESS, Undefined, cells};
use crate::files::write_atomically;
use crate::loo::Loo;
use crate::model::Model;
use crate::model::graph::Role;
use crate::plot::{self, Color, Figure, Layer, Panel};
use crate::run::need;
use crate::{Error, Fit};

/// The values in the table that is always open, and in the figures.
const TABLE_ROWS: usize = 30;
const PLOTTED: usize = 6;
const PAIRED: usize = 4;
const MOST_CHECKS: usize = 4;
/// The folded table of all values ends when it has taken this many bytes.
const TABLE_BYTES: usize = 2_800_000;
const MOST_NAME: usize = 80;
const MOST_DOTS: usize = 2_000;

impl Fit {
    /// Writes one self-contained HTML page that leads with the verdict and what to do about it.
    /// It has no scripts, and stays under 5 MB.
    pub fn report(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        write_report(self, None, path.as_ref())
    }

    /// The same, with predictive checks and cross-validation of the `model` that was fitted.
    pub fn report_with(&self, path: impl AsRef<Path>, model: &Model) -> Result<(), Error> {
        write_report(self, Some(model), path.as_ref())
    }
}

fn write_report(fit: &Fit, model: Option<&Model>, path: &Path) -> Result<(), Error> {
    let mut page = Page::default();
    page.markup(concat!(
        "<!DOCTYPE html>\n<html lang=\"en\"><meta charset=\"utf-8\">",
        "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">",
        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">",
        "<title>Tercet fit</title><style>",
        include_str!("style.css"),
        "</style>\n"
    ));
    let loo = model.map(|model| fit.loo(model));
    verdict(&mut page, fit, loo.as_ref().and_then(|loo| loo.as_ref().ok()));
    estimates(&mut page, fit)?;
    if let Some((model, loo)) = model.zip(loo) {
        predictions(&mut page, fit, model, loo);
    }
    convergence(&mut page, fit)?;
    write_atomically(path, |writer| writer.write_all(page.as_str().as_bytes()))
}

fn verdict(page: &mut Page, fit: &Fit, loo: Option<&Loo>) {
    let (summary, is_approximate) = (fit.summary(), !fit.elbo.is_empty());
    page.markup(match (fit.is_reliable(), fit.has_converged()) {
        (true, _) if is_approximate => "<header><h1>An approximation that passed its checks</h1>",
        (true, _) => "<header><h1>Reliable</h1>",
        (_, true) => "<header class=doubtful><h1>Converged, but a doubtful approximation</h1>",
        _ => "<header class=failed><h1>Not reliable</h1>",
    });
    if fit.is_reliable() {
        page.markup(
            "<p>Every check of the computation passed, so the estimates below can be used. ",
        );
        page.markup("Whether the model suits the data is a separate question.</p>");
    } else {
        page.markup("<p>Do not rely on the estimates below. What failed, and what to do:</p>");
        page.list(fit.warnings());
    }
    if loo.is_some_and(|loo| loo.influential().next().is_some()) {
        page.markup("<p>Some observations sway the fit strongly; see <b>Cross-validation</b>.</p>");
    }
    let (draws, seed) = (&fit.draws, fit.seed);
    let (values, chains, length) = (draws.names().len(), draws.chains(), draws.per_chain());
    let mut facts = format!("Values: {values}. Chains: {chains}, of {length} draws. Seed: {seed}.");
    if !is_approximate && summary.max_rhat().is_finite() {
        let (rhat, ess) = (summary.max_rhat(), summary.min_ess().floor());
        facts += &format!(" Largest R-hat: {rhat:.3}. Smallest effective sample size: {ess:.0}.");
    }
    page.markup("</header><p>").text(&facts).markup("</p>").list(fit.notes());
}

/// How near a value comes to failing its checks, or how far beyond; above 1 is a failure.
fn badness(estimate: &Estimate) -> f64 {
    match estimate.undefined {
        Some(Undefined::ConstantByConstruction) => 0.0,
        Some(_) => f64::INFINITY,
        None => need(estimate, LEAST_ESS),
    }
}

/// The places of at most `count` values: the worst that fail, then the first of each variable,
/// then the first of the rest. They come in their own order.
fn focus(fit: &Fit, count: usize) -> Vec<usize> {
    let (names, estimates) = (fit.draws.names(), fit.summary().estimates());
    let mut failing: Vec<_> =
        (0..names.len()).filter(|&at| badness(&estimates[at]) > 1.0).collect();
    failing.sort_by(|&a, &b| badness(&estimates[b]).total_cmp(&badness(&estimates[a])));
    let varying = (0..names.len()).filter(|&at| estimates[at].undefined.is_none());
    let leading =
        varying.clone().filter(|&at| at == 0 || variable(&names[at]) != variable(&names[at - 1]));
    let candidates = failing.into_iter().take(count.div_ceil(2)).chain(leading).chain(varying);
    let mut chosen = std::collections::BTreeSet::new();
    candidates.chain(0..names.len()).find(|&at| chosen.insert(at) && chosen.len() == count);
    chosen.into_iter().collect()
}

fn variable(name: &str) -> &str {
    crate::draws::split_name(name).0
}

fn focus_names(fit: &Fit, count: usize) -> Vec<&str> {
    focus(fit, count).into_iter().map(|at| fit.draws.names()[at].as_str()).collect()
}

/// Writes rows until they or the bytes run out, and returns how many it wrote.
fn table(page: &mut Page, fit: &Fit, places: impl Iterator<Item = usize>) -> usize {
    page.markup("<div class=scroll><table><tr>");
    for title in HEADER {
        page.markup("<th>").text(title);
    }
    let (start, mut count) = (page.as_str().len(), 0);
    for at in places {
        let (name, estimate) = (&fit.draws.names()[at], &fit.summary().estimates()[at]);
        let name = match name.char_indices().nth(MOST_NAME) {
            Some((end, _)) => format!("{}…", &name[..end]),
            None => name.clone(),
        };
        page.markup(if badness(estimate) > 1.0 { "\n<tr class=bad>" } else { "\n<tr>" });
        for cell in cells(&name, estimate) {
            page.markup("<td>").text(&cell);
        }
        if let Some(reason) = estimate.undefined {
            page.markup("<td colspan=4>").text(&reason.to_string());
        }
        count += 1;
        if page.as_str().len() - start > TABLE_BYTES {
            break;
        }
    }
    page.markup("</table></div>");
    count
}

fn estimates(page: &mut Page, fit: &Fit) -> Result<(), Error> {
    let total = fit.draws.names().len();
    let some = format!(
        "{TABLE_ROWS} of {total} values: the worst that fail a check, and the first of each variable."
    );
    let lead = if total > TABLE_ROWS { &some } else { "Posterior means, spreads and quantiles." };
    page.section("Estimates", &format!("{lead} Any that fail a check are in bold."));
    table(page, fit, focus(fit, TABLE_ROWS).into_iter());
    if total > TABLE_ROWS {
        page.markup("<details><summary>All values</summary>");
        if let more @ 1.. = total - table(page, fit, 0..total) {
            page.markup("<p>")
                .prose(&format!("And {more} more, which `Fit::summary` has."))
                .markup("</p>");
        }
        page.markup("</details>");
    }
    page.section("Densities", "Far tails are left out.");
    page.figure(&plot::density(fit, &focus_names(fit, 2 * PLOTTED))?);
    // Only the values of one variable are sure to share a scale.
    let groups = fit.draws.names().chunk_by(|a, b| variable(a) == variable(b));
    for group in groups.filter(|group| group.len() > 2).take(MOST_CHECKS) {
        let names: Vec<_> = group.iter().take(TABLE_ROWS).map(String::as_str).collect();
        let lead = format!(
            "{} of the {} values of `{:.MOST_NAME$}`.",
            names.len(),
            group.len(),
            variable(&group[0])
        );
        page.section("Intervals", &lead).figure(&plot::forest(&[("", fit)], &names)?);
    }
    Ok(())
}

/// A part that cannot be computed says why, and the rest of the report stands.
fn predictions(page: &mut Page, fit: &Fit, model: &Model, loo: Result<Loo, Error>) {
    let explain = |page: &mut Page, error: Error| {
        page.markup("<p>Not available: ").prose(&error.to_string()).markup(".</p>");
    };
    page.section(
        "Predictive check",
        "If the model suits the data, the black curve looks like one of the blue ones.",
    );
    for (_, observed) in model.structure().with_role(Role::Observed).take(MOST_CHECKS) {
        match plot::predictive_check(fit, model, &observed.name) {
            Ok(figure) => _ = page.figure(&figure),
            Err(error) => explain(page, error),
        }
    }
    page.section(
        "Cross-validation",
        "How well the model predicts each observation from the others.",
    );
    let loo = match loo {
        Ok(loo) => loo,
        Err(error) => return explain(page, error),
    };
    page.list(loo.to_string().split("\n- "));
    let point = |at: usize| ((at + 1) as f64, loo.observations()[at].k);
    let count = loo.observations().len();
    let all = (0..count).step_by(count.div_ceil(MOST_DOTS)).map(point);
    let panel = Panel::new("").x_label("observation").y_label("Pareto k");
    let panel = panel
        .layer(if count > MOST_DOTS / 20 { Layer::scatter(all) } else { Layer::markers(all) })
        .layer(Layer::markers(loo.influential().take(MOST_DOTS).map(point)).color(Color::Red))
        .layer(Layer::horizontal(loo.most_k()).color(Color::Grey).dashed());
    page.figure(&Figure::new(1, [panel]).panel_size(570, 260));
}

fn convergence(page: &mut Page, fit: &Fit) -> Result<(), Error> {
    let names = focus_names(fit, PLOTTED);
    if let Ok(figure) = plot::elbo(fit) {
        page.section("Optimisation", "The ELBO should level off.").figure(&figure);
    } else {
        page.section("Traces", "Chains that mix overlap, with no trend.")
            .figure(&plot::trace(fit, &names)?);
        page.section("Ranks", "Chains that mix have flat histograms.")
            .figure(&plot::rank(fit, &names)?);
    }
    if fit.draws.names().len() > 1 {
        page.section(
            "Pairs",
            "Red marks, if any, are divergences: where they gather, the sampler struggles.",
        );
        page.figure(&plot::pairs(fit, &focus_names(fit, PAIRED))?);
    }
    if let Ok(figure) = plot::energy(fit) {
        page.section(
            "Energy",
            "If the orange curve is much the narrower, the tails are explored slowly.",
        );
        page.figure(&figure);
    }
    Ok(())
}
