//! The figures of a fit, its report, and its Zarr store.

use std::fs;
use std::path::Path;

use tercet::plot;
use tercet::prelude::*;

use crate::scripted::{autoregressive, normal, refused};
use crate::workflow::*;

const HOSTILE: [&str; 2] = ["<script>", "a,\"b"];

/// A regression on groups, with names that are markup, CSV or paths, and a matrix whose value in
/// row `i` and column `j` is near `10 i + j`.
fn awkward(sd_of_slope: f64) -> Model {
    let mut rng = Setup::default().stream(0);
    let (x, groups): (Vec<f64>, Vec<usize>) =
        (0..120).map(|row| (normal(&mut rng), row % 3)).unzip();
    let y: Vec<_> =
        (0..120).map(|row| groups[row] as f64 + 0.5 * x[row] + normal(&mut rng)).collect();
    let m = Model::builder();
    let site = m.dimension("site", ["north", "</td><img src=x>", "Zürich, CH"]);
    let slope = m.param(HOSTILE[0], Normal::new(0.0, sd_of_slope));
    let noise = m.param(HOSTILE[1], HalfNormal::new(2.0));
    let effect = m.params("effect", site, Normal::new(0.0, 3.0));
    m.param("m", Normal::new(m.rows([[11.0, 12.0, 13.0], [21.0, 22.0, 23.0]].each_ref()), 0.01));
    for name in ["Sepal.Length", "dose0.5", "../up", "draw"] {
        m.param(name, Normal::new(0.0, 1.0));
    }
    m.observe("y", Normal::new(effect.at(&groups) + slope * &x, noise), &y);
    m.build().unwrap()
}

fn funnel() -> Fit {
    let density = density_fn(3, |x, gradient| {
        let (precision, squares) = ((-x[0]).exp(), x[1] * x[1] + x[2] * x[2]);
        gradient.copy_from_slice(&[
            0.5 * precision * squares - 1.0 - x[0] / 9.0,
            -precision * x[1],
            -precision * x[2],
        ]);
        -x[0] * x[0] / 18.0 - x[0] - 0.5 * precision * squares
    });
    let coarse = Nuts::default().max_halvings(0).step_size(0.7).metric(Metric::Unit);
    Run::new(coarse)
        .quiet()
        .seed(1)
        .thin(1)
        .draws(2_000)
        .sample(&density.named(["v", HOSTILE[0], HOSTILE[1]]))
        .unwrap()
}

fn page(name: &str, write: impl FnOnce(&Path) -> Result<(), Error>) -> String {
    let path = scratch(name);
    write(&path).unwrap();
    fs::read_to_string(path).unwrap()
}

#[test]
fn the_report_leads_with_the_verdict_and_keeps_names_as_text() {
    let model = awkward(1.0);
    let fit = nuts().seed(1).sample(&model).unwrap();
    let good = page("good.html", |path| fit.report_with(path, &model));
    let bad = page("bad.html", |path| funnel().report(path));
    let header = |page: &str| {
        page[page.find("<header").unwrap()..page.find("</header>").unwrap()].to_owned()
    };
    assert!(header(&good).contains("<h1>Reliable") && good.contains("elpd_loo"));
    assert!(header(&bad).contains("Not reliable") && header(&bad).contains("Reparameterise"));
    assert!(bad.contains(&format!("{} divergent", funnel().divergences())));
    for page in [good, bad] {
        assert!(page.contains("&lt;script&gt;") && page.find("<header") < page.find("<svg"));
        assert!(!["<script", "<img", "href=", "NaN"].iter().any(|word| page.contains(word)));
    }
}

#[test]
fn a_report_on_ten_thousand_values_is_under_five_megabytes() {
    let fit =
        Run::new(autoregressive(10_000, 0.0)).seed(1).chains(16).draws(160).sample(&()).unwrap();
    let page = page("wide.html", |path| fit.report(path));
    assert!(page.len() < 5_000_000 && page.contains("<td>x10000<"), "{}", page.len());
}

#[test]
fn degenerate_draws_still_make_a_report() {
    let odd = crate::scripted::scripted(4, |chain| {
        chain.values = vec![
            f64::NAN,
            1.0,
            f64::MAX * normal(&mut chain.rng).signum(),
            1e-320 * normal(&mut chain.rng),
        ];
    });
    for draws in [1, 400] {
        let fit = Run::new(&odd).seed(1).chains(1).draws(draws).sample(&()).unwrap();
        assert!(
            page("odd.html", |path| fit.report_with(path, &schools())).contains("Not available")
        );
    }
}

#[test]
fn figures_take_variables_or_values_and_refuse_what_they_cannot_show() {
    let fit = nuts().seed(1).draws(400).sample(&schools()).unwrap();
    let approximation = Run::new(Cavi::default()).seed(1).sample(&schools()).unwrap();
    let both = [("NUTS", &fit), ("CAVI", &approximation)];
    for figure in [plot::overlay(&both, &["theta"]), plot::forest(&both, &["theta"])] {
        let svg = figure.unwrap().to_svg();
        assert!(
            ["NUTS", "CAVI", "theta[8]"].iter().all(|text| svg.contains(text))
                && !svg.contains(">mu<")
        );
    }
    assert!(plot::elbo(&approximation).unwrap().to_svg().contains("ELBO"));
    assert_eq!((refused(plot::elbo(&fit)), refused(plot::energy(&approximation))), ("fit", "fit"));
    assert_says(plot::trace(&fit, &["thetta"]), "`thetta`");
    assert_says(plot::predictive_check(&fit, &schools(), "mu"), "observes no `mu`");
}

#[test]
fn a_store_of_format_version_1_is_written_as_it_was_and_replaces_only_its_own_kind() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/version-1");
    let (fit, path) = (Fit::load(folder.join("fit.tercet")).unwrap(), scratch("store.zarr"));
    fit.write_zarr_with(&path, &schools()).unwrap();
    fit.write_zarr(&path).unwrap();
    assert!(!path.join("observed_data").exists());
    for file in
        ["posterior/theta/zarr.json", "posterior/theta/c.0.0.0", "sample_stats/diverging/c.0.0"]
    {
        assert!(
            fs::read(path.join(file)).unwrap()
                == fs::read(folder.join("fit.zarr").join(file)).unwrap()
        );
    }
    fs::remove_file(path.join("zarr.json")).unwrap();
    assert_says(fit.write_zarr(&path), "not a store that Tercet wrote");
    assert!(path.join("posterior").exists());
}

/// The files that `.ci/steps/readers` opens in ArviZ, R and Chromium, with what they should find.
#[test]
#[ignore = "the programs in tests/readers check its output"]
fn write_files_for_other_readers() -> Result<(), Box<dyn std::error::Error>> {
    let (folder, model, flat) = (scratch("readers"), awkward(1.0), awkward(0.01));
    fs::create_dir(&folder)?;
    let fit = nuts().seed(1).stream_to(folder.join("streamed.csv")).sample(&model)?;
    let other = nuts().seed(2).sample(&flat)?;
    fit.write_csv(folder.join("draws.csv"))?;
    fit.write_zarr(folder.join("bare.zarr"))?;
    for (name, fit, model) in [("fit", &fit, &model), ("other", &other, &flat)] {
        fit.write_zarr_with(folder.join(format!("{name}.zarr")), model)?;
        fit.log_likelihood(model)?.write_csv(folder.join(format!("{name}-log-likelihood.csv")))?;
    }
    fit.predict(&model)?.write_csv(folder.join("predicted.csv"))?;
    let numbers = vec![1.0 / 3.0, 1_000_000_000.25, 5e-324];
    Draws::new(vec!["x".into()], vec![numbers])?.write_csv(folder.join("numbers.csv"))?;

    let (loo, worse) = (fit.loo(&model)?, other.loo(&flat)?);
    let ranking = tercet::loo::compare([("fit", &loo), ("other", &worse)])?;
    let rows = fit.summary().estimates().iter();
    let rows =
        rows.map(|e| [e.mean, e.sd, e.q5, e.q95, e.mcse_mean, e.ess_bulk, e.ess_tail, e.rhat]);
    let expected = serde_json::json!({
        "names": fit.draws().names(), "summary": rows.collect::<Vec<_>>(),
        "loo": [loo.elpd(), loo.se(), loo.p_loo()],
        "pointwise": loo.observations().iter().map(|each| [each.elpd, each.k]).collect::<Vec<_>>(),
        "difference": [ranking.models()[1].elpd_diff, ranking.models()[1].se_diff],
    });
    fs::write(folder.join("expected.json"), expected.to_string())?;

    // Wide enough that each chain is split over two chunks, the last of them padded.
    let wide = Run::new(autoregressive(10_000, 0.5)).seed(1).chains(4).draws(4 * 151).sample(&())?;
    wide.report(folder.join("wide.html"))?;
    let m = Model::builder();
    let x = m.param("x1", Normal::new(0.0, 1.0));
    m.observe("y", Normal::new(x, 1.0), vec![0.0; 10_000]);
    Run::new(autoregressive(1, 0.5))
        .seed(1)
        .chains(4)
        .draws(4 * 151)
        .sample(&())?
        .write_zarr_with(folder.join("chunked.zarr"), &m.build()?)?;
    fit.report_with(folder.join("reliable.html"), &model)?;
    funnel().report(folder.join("unreliable.html"))?;
    Run::new(Cavi::default())
        .seed(1)
        .sample(&schools())?
        .report_with(folder.join("approximate.html"), &schools())?;
    Ok(())
}
