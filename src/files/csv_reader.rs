//! Draws from CSV: ours, those of R's posterior package, and CmdStan's.

use std::collections::BTreeMap;
use std::path::Path;

use super::csv_writer::is_formula;
use super::{FileProblem, Row, Table};
use crate::draws::{INDEX_COLUMNS, check_names};
use crate::engines::{Constants, Totals, other_names};
use crate::{Draws, Error, Fit, Stop};

/// Stan's names for a transition's statistics, and ours.
const STAN_STATISTICS: [(&str, &str); 7] = [
    ("lp__", "log_density"),
    ("energy__", "energy"),
    ("treedepth__", "depth"),
    ("n_leapfrog__", "steps"),
    ("accept_stat__", "acceptance"),
    ("divergent__", "divergent"),
    ("stepsize__", "step_size"),
];

#[derive(Default)]
struct Chain {
    values: Vec<f64>,
    statistics: Vec<f64>,
    /// Each row's place in the chain.
    iterations: Vec<u64>,
}

struct File {
    names: Vec<String>,
    statistics: Vec<String>,
    chains: Vec<Chain>,
    /// What CmdStan's comments say.
    is_cut_short: bool,
    seed: u64,
}

impl Fit {
    /// Reads draws as [`write_csv`](Self::write_csv), [`Run::stream_to`](crate::Run::stream_to),
    /// R's posterior or CmdStan's `sample` writes them, and pools the files' chains.
    ///
    /// A file with no `.chain` column is one chain. Stan's columns that end in `__` become the
    /// [statistics](Self::statistics), its saved warm-up is dropped, and `a.1.2` becomes `a[1,2]`.
    /// Chains of different lengths are cut to the shortest, and the fit is marked incomplete.
    pub fn read_csv(paths: impl IntoIterator<Item: AsRef<Path>>) -> Result<Self, Error> {
        let mut all: Option<File> = None;
        for path in paths {
            let (path, mut file) = (path.as_ref(), read_file(path.as_ref())?);
            let Some(all) = &mut all else {
                all = Some(file);
                continue;
            };
            let difference = other_names(&file.names, &all.names)
                .or_else(|| other_names(&file.statistics, &all.statistics));
            if let Some(difference) = difference {
                let problem = format!("its columns are not the first file's: {difference}");
                return Err(FileProblem::Table(problem).of(path));
            }
            all.is_cut_short |= file.is_cut_short;
            all.chains.append(&mut file.chains);
        }
        all.map(pool).ok_or_else(|| Error::setting("paths", "is empty; name at least one file"))
    }
}

fn pool(File { names, statistics, chains, is_cut_short, seed }: File) -> Fit {
    let lengths = || chains.iter().map(|chain| chain.iterations.len());
    let (length, longest) = (lengths().min().unwrap_or(0), lengths().max().unwrap_or(0));
    let mut fit = Fit { constants: Constants::WhileChainsMove, ..Fit::blank(seed) };
    fit.stop = (is_cut_short || length < longest).then_some(Stop::Unfinished);
    if length < longest {
        fit.notes
            .push(format!("The chains had {length} to {longest} draws, and were cut to {length}."));
    }
    let (mut values, mut extras) = (Vec::new(), Vec::new());
    for chain in chains {
        let mut order: Vec<_> = (0..chain.iterations.len()).collect();
        order.sort_by_key(|&row| chain.iterations[row]);
        let arrange = |flat: &[f64], width: usize| {
            order[..length].iter().flat_map(|row| &flat[row * width..][..width]).copied().collect()
        };
        values.push(arrange(&chain.values, names.len()));
        extras.push(arrange(&chain.statistics, statistics.len()));
    }
    fit.draws = Draws::from_checked(names, values, length);
    fit.statistics = Draws::from_checked(statistics, extras, length);
    let sum = |name, chain| {
        let column = fit.statistics.index_of(name).ok()?;
        let rows = (0..length).filter_map(|draw| fit.statistics.get(chain, draw));
        Some(rows.map(|row| row[column]).sum::<f64>() as u64)
    };
    let totals = (0..fit.draws.chains()).map(|chain| Totals {
        gradients: sum("steps", chain).unwrap_or(0),
        transitions: length as u64,
        divergences: sum("divergent", chain).unwrap_or(0),
    });
    fit.totals = totals.collect();
    fit
}

/// The name that a header's cell stands for.
fn name_of(cell: &str, is_stan: bool) -> String {
    let is_index = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    match cell.split_once('.') {
        Some((name, indices)) if is_stan && indices.split('.').all(is_index) => {
            format!("{name}[{}]", indices.replace('.', ","))
        }
        _ => cell.strip_prefix('\'').filter(|name| is_formula(name)).unwrap_or(cell).to_owned(),
    }
}

/// A chain's number or an iteration's.
fn index(row: Row<'_>, column: usize, name: &str) -> Result<u64, Error> {
    let number = row.number(column)?.filter(|&number| number >= 0.0 && number.fract() == 0.0);
    let problem = || row.refuse(format!("`{name}` is `{}`, not a whole number", row.text(column)));
    number.map(|number| number as u64).ok_or_else(problem)
}

fn read_file(path: &Path) -> Result<File, Error> {
    let table = Table::read(path)?;
    let refuse = |problem: String| FileProblem::Table(problem).of(path);
    let cells = table.names();
    let find = |name: &str| cells.iter().position(|cell| cell.eq_ignore_ascii_case(name));
    let [chain_column, iteration_column, draw_column] = INDEX_COLUMNS.map(find);
    if cells.iter().all(|cell| cell.parse::<f64>().is_ok()) {
        return Err(refuse("its first row is numbers; add a header that names the columns".into()));
    }
    let has_stan_columns = find("lp__").is_some();
    let is_stan = has_stan_columns && chain_column.is_none();

    let pairs = table.comments().filter_map(|comment| comment.split_once('='));
    let settings: Vec<_> = pairs.collect();
    let setting = |name: &str| {
        settings.iter().find(|pair| pair.0.trim() == name)?.1.split_whitespace().next()
    };
    let count = |name: &str| setting(name)?.parse::<u64>().ok();
    if let Some(method) = setting("method").filter(|&method| method != "sample") {
        return Err(refuse(format!("CmdStan's `{method}` made it; pass the output of `sample`")));
    }
    if count("num_samples").is_some() && !has_stan_columns {
        return Err(refuse("it has CmdStan's comments but no `lp__`; restore its header".into()));
    }
    let count = |name| count(name).filter(|_| is_stan);
    let thinned = |name| count(name).unwrap_or(0).div_ceil(count("thin").unwrap_or(1).max(1));
    let has_warmup = is_stan && matches!(setting("save_warmup"), Some("1" | "true"));
    let mut warmup = if has_warmup { thinned("num_warmup") } else { 0 };

    let (mut names, mut statistics) = (Vec::new(), Vec::new());
    let (mut value_columns, mut statistic_columns) = (Vec::new(), Vec::new());
    for (column, cell) in cells.iter().enumerate() {
        if has_stan_columns && cell.ends_with("__") {
            let known = STAN_STATISTICS.iter().find(|pair| pair.0 == cell);
            statistics.push(known.map_or(cell.as_str(), |pair| pair.1).to_owned());
            statistic_columns.push(column);
        } else if cell == ".log_weight" {
            return Err(refuse("its draws are weighted; resample them first".into()));
        } else if !cell.is_empty()
            && ![chain_column, iteration_column, draw_column].contains(&Some(column))
        {
            names.push(name_of(cell, is_stan));
            value_columns.push(column);
        }
    }
    if names.is_empty() {
        return Err(refuse("it has no column of draws".into()));
    }
    check_names(&names).map_err(|error| refuse(error.to_string()))?;
    let depth_limit = find("treedepth__").zip(count("max_depth"));
    statistics.extend(depth_limit.map(|_| "hit_max_depth".to_owned()));

    let mut chains = BTreeMap::<u64, Chain>::new();
    table.for_each_row(|row| {
        if warmup > 0 {
            warmup -= 1;
            return Ok(());
        }
        let number = chain_column.map_or(Ok(0), |column| index(row, column, ".chain"))?;
        let Chain { values, statistics, iterations } = chains.entry(number).or_default();
        let next = Ok(iterations.len() as u64);
        iterations.push(iteration_column.map_or(next, |column| index(row, column, ".iteration"))?);
        for (flat, columns) in [(values, &value_columns), (&mut *statistics, &statistic_columns)] {
            for &column in columns {
                flat.push(row.number(column)?.unwrap_or(f64::NAN));
            }
        }
        if let Some((column, limit)) = depth_limit {
            statistics.push((row.number(column)? >= Some(limit as f64)).into());
        }
        Ok(())
    })?;
    for (number, chain) in &chains {
        let mut sorted = chain.iterations.clone();
        sorted.sort_unstable();
        if let Some([twice, _]) = sorted.array_windows().find(|[first, second]| first == second) {
            return Err(refuse(format!("chain {number} has iteration {twice} twice; keep one")));
        }
    }
    let chains: Vec<_> = chains.into_values().collect();
    let first = chains.first().ok_or_else(|| refuse("it has a header but no draws".into()))?;
    let (found, promised) = (first.iterations.len() as u64, thinned("num_samples"));
    if promised > 0 && found > promised {
        let problem =
            format!("it has {found} draws where its comments say {promised}; remove added rows");
        return Err(refuse(problem));
    }
    let is_cut_short = found < promised;
    Ok(File { names, statistics, chains, is_cut_short, seed: count("seed").unwrap_or(0) })
}
