//! A fit, and what its run needs to go on, as the entries of an archive.

use std::path::Path;

use super::archive::{Packer, Unpacker, damaged};
use super::{FileProblem, write_atomically};
use crate::engines::{Constants, Fingerprint, Snapshot, Totals};
use crate::nuts::Tuning;
use crate::run::{Checkpoint, MOST_DRAWS, Mark, Origin, Settings};
use crate::{Draws, Error, Fit, Stop, Warning};

/// A stop is stored as its place here, so the list only ever grows at its end.
const STOPS: [Option<Stop>; 5] = [
    None,
    Some(Stop::Cancelled),
    Some(Stop::Deadline),
    Some(Stop::Unfinished),
    Some(Stop::TargetEss),
];
/// Stands for a setting that was left to its default.
const UNSET: u64 = u64::MAX;

impl Fit {
    /// Writes the whole fit to one file, atomically. If the run had a
    /// [`checkpoint`](crate::Run::checkpoint), it can be resumed from this file too.
    ///
    /// Of an engine's [`tuning`](Self::tuning), only that of NUTS is saved.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let mut packer = Packer::default();
        pack_fit(&mut packer, self);
        if let Some(checkpoint) = &self.checkpoint {
            pack_checkpoint(&mut packer, checkpoint);
        }
        write_atomically(path.as_ref(), |writer| packer.write(writer))
    }

    /// Reads a [saved](Self::save) fit, or the draws so far in a checkpoint.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let (path, fit) = (path.as_ref(), load_any(path.as_ref())?);
        if fit.draws.total() == 0 { Err(FileProblem::NoDraws.of(path)) } else { Ok(fit) }
    }
}

/// Reads a fit that may have no draws yet.
pub(crate) fn load_any(path: &Path) -> Result<Fit, Error> {
    let load = |mut entries: Unpacker| {
        let mut fit = unpack_fit(&mut entries)?;
        if entries.has("settings") {
            fit.checkpoint = Some(Box::new(unpack_checkpoint(&mut entries, &fit)?));
        }
        Ok(fit)
    };
    Unpacker::read(path).and_then(load).map_err(|problem| problem.of(path))
}

fn require(holds: bool, part: &str) -> Result<(), FileProblem> {
    if holds { Ok(()) } else { Err(damaged(part)) }
}

fn pack_totals(packer: &mut Packer<'_>, name: &'static str, totals: &[Totals]) {
    let counts = |each: &Totals| [each.gradients, each.transitions, each.divergences];
    packer.counts(name, totals.iter().flat_map(counts));
}

fn unpack_totals(
    entries: &mut Unpacker,
    name: &str,
    chains: usize,
) -> Result<Vec<Totals>, FileProblem> {
    let counts = entries.counts(name)?;
    require(counts.len() == 3 * chains, "number of chains")?;
    let totals = |&[gradients, transitions, divergences]: &[u64; 3]| Totals {
        gradients,
        transitions,
        divergences,
    };
    Ok(counts.as_chunks().0.iter().map(totals).collect())
}

fn pack_fit<'a>(packer: &mut Packer<'a>, fit: &'a Fit) {
    let stop = STOPS.iter().position(|&stop| stop == fit.stop).unwrap_or(0) as u64;
    let length = fit.draws.per_chain() as u64;
    packer.counts("fit", [fit.seed, length, fit.thin as u64, fit.warmup_gradients, stop]);
    for (name, draws) in [("draws", &fit.draws), ("statistics", &fit.statistics)] {
        packer.texts(name, draws.names());
        draws.slices().into_iter().for_each(|chain| packer.numbers(name, chain));
    }
    pack_totals(packer, "totals", &fit.totals);
    match &fit.constants {
        Constants::None => {}
        Constants::WhileChainsMove => packer.bytes("constants", []),
        Constants::Flagged(flags) => {
            packer.bytes("constants", flags.iter().map(|&flag| u8::from(flag)).collect::<Vec<_>>());
        }
    }
    for warning in &fit.run_warnings {
        let (kind, text) = match warning {
            Warning::BudgetSpent { draws } => ("budget", draws.to_string()),
            Warning::Caveat(text) => ("caveat", text.clone()),
            other => ("engine", other.to_string()),
        };
        packer.texts("warning", [kind, &text]);
    }
    packer.texts("notes", &fit.notes);
    packer.numbers("elbo", &fit.elbo);
    for list in fit.tuning().into_iter().flat_map(Tuning::to_numbers) {
        packer.numbers("nuts tuning", list);
    }
}

fn unpack_fit(entries: &mut Unpacker) -> Result<Fit, FileProblem> {
    let [seed, length, thin, warmup_gradients, stop] = entries.array("fit")?;
    let mut unpack = |name| {
        let (names, chains) = (entries.texts(name)?, entries.all_numbers(name));
        let size = names.len().saturating_mul(length as usize);
        require(chains.iter().all(|chain| chain.len() == size), "number of draws")?;
        Ok::<_, FileProblem>(Draws::from_checked(names, chains, length as usize))
    };
    let (draws, statistics) = (unpack("draws")?, unpack("statistics")?);
    let (chains, width) = (draws.chains(), draws.names().len());
    require(statistics.chains() == chains && (width > 0 || chains == 0), "number of chains")?;
    require(thin > 0, "thinning")?;
    let constants = match entries.bytes("constants").as_deref() {
        Err(_) => Constants::None,
        Ok([]) => Constants::WhileChainsMove,
        Ok(flags) => {
            require(flags.len() == width, "list of constants")?;
            Constants::Flagged(flags.iter().map(|&flag| flag != 0).collect())
        }
    };
    let mut run_warnings = Vec::new();
    while let Ok([kind, text]) = entries.texts("warning").as_deref() {
        run_warnings.push(match (kind.as_str(), text.parse()) {
            ("budget", Ok(draws)) => Warning::BudgetSpent { draws },
            ("caveat", _) => Warning::Caveat(text.clone()),
            _ => Warning::Engine(text.clone()),
        });
    }
    let tuning = entries.all_numbers("nuts tuning").try_into().ok().map(|lists| {
        Tuning::from_numbers(lists)
            .map(|tuning| Box::new(tuning) as _)
            .ok_or_else(|| damaged("tuning"))
    });
    Ok(Fit {
        draws,
        statistics,
        totals: unpack_totals(entries, "totals", chains)?,
        thin: thin as usize,
        warmup_gradients,
        constants,
        tuning: tuning.transpose()?,
        run_warnings,
        notes: entries.texts("notes")?,
        elbo: entries.all_numbers("elbo").concat(),
        stop: STOPS.get(stop as usize).copied().unwrap_or(Some(Stop::Unfinished)),
        ..Fit::blank(seed)
    })
}

fn pack_checkpoint<'a>(packer: &mut Packer<'a>, checkpoint: &'a Checkpoint) {
    let Checkpoint { settings, fingerprint, platform, mark } = checkpoint;
    let Settings { chains, warmup, thin, draws, target_ess, budget, memory, .. } = *settings;
    let counts = [chains, warmup, thin, draws, target_ess, budget, memory];
    let counts = counts.map(|count| count.map_or(UNSET, |count| (count as u64).min(UNSET - 1)));
    packer.counts("settings", counts.into_iter().chain([settings.is_streamed.into()]));
    packer.texts("keep", settings.keep.iter().flatten());
    packer.texts("platform", [platform]);

    packer.texts("engine", [&fingerprint.engine]);
    packer.texts("model names", &fingerprint.names);
    packer.texts("data names", fingerprint.digests.iter().map(|digest| &digest.0));
    packer.counts("data digests", fingerprint.digests.iter().map(|digest| digest.1));
    fingerprint.points.iter().for_each(|point| packer.numbers("point", point));
    fingerprint.probes.iter().for_each(|probe| packer.numbers("probe", probe));

    let Some(Mark { snapshots, length, totals, streamed, origin }) = mark else { return };
    packer
        .counts("mark", [*length as u64, *streamed, origin.halvings as u64, origin.length as u64]);
    packer.counts("suspects", origin.suspects.iter().map(|&column| column as u64));
    pack_totals(packer, "marked totals", totals);
    for Snapshot { numbers, streams } in snapshots {
        packer.numbers("snapshot", numbers);
        packer.bytes("snapshot", streams.as_flattened());
    }
}

fn unpack_checkpoint(entries: &mut Unpacker, fit: &Fit) -> Result<Checkpoint, FileProblem> {
    let [chains, warmup, thin, draws, target_ess, budget, memory, is_streamed] =
        entries.array("settings")?.map(|count| (count != UNSET).then_some(count as usize));
    let settings = Settings {
        seed: Some(fit.seed),
        chains,
        warmup,
        thin,
        keep: Some(entries.texts("keep")?).filter(|names| !names.is_empty()),
        is_streamed: is_streamed == Some(1),
        draws,
        target_ess,
        budget,
        memory,
    };
    let fingerprint = Fingerprint {
        engine: entries.texts("engine")?.concat(),
        names: entries.texts("model names")?,
        digests: entries
            .texts("data names")?
            .into_iter()
            .zip(entries.counts("data digests")?)
            .collect(),
        points: entries.all_numbers("point"),
        probes: entries.all_numbers("probe"),
    };
    let mark = entries.has("mark").then(|| unpack_mark(entries, &fit.draws)).transpose()?;
    Ok(Checkpoint { settings, fingerprint, platform: entries.texts("platform")?.concat(), mark })
}

fn unpack_mark(entries: &mut Unpacker, draws: &Draws) -> Result<Mark, FileProblem> {
    let [length, streamed, halvings, next] = entries.array("mark")?;
    let suspects: Vec<_> = entries.counts("suspects")?.into_iter().map(|at| at as usize).collect();
    let is_within = length as usize <= draws.per_chain()
        && halvings < usize::BITS.into()
        && next as usize <= MOST_DRAWS
        && suspects.iter().all(|&column| column < draws.names().len());
    require(is_within && draws.chains() > 0, "record of the rounds")?;
    let snapshots = entries.all_numbers("snapshot").into_iter().map(|numbers| {
        let states = entries.bytes("snapshot")?;
        let streams = states.as_chunks().0.to_vec();
        Ok(Snapshot { numbers, streams })
    });
    Ok(Mark {
        snapshots: snapshots.collect::<Result<_, FileProblem>>()?,
        length: length as usize,
        totals: unpack_totals(entries, "marked totals", draws.chains())?,
        streamed,
        origin: Origin { halvings: halvings as usize, length: next as usize, suspects },
    })
}
