//! Mixtures' fixed points, against those that `benches/variational/mixture.py fixture` took from
//! scikit-learn and BayesPy with the same simulated rows, priors and starting labels.

#[path = "../../../examples/mixture/model.rs"]
mod model;

use serde_json::Value;
use tercet::cavi::Factor;
use tercet::prelude::*;

fn numbers(value: &Value) -> Vec<f64> {
    value.as_array().unwrap().iter().map(|number| number.as_f64().unwrap()).collect()
}

#[test]
fn fixed_points_agree_with_scikit_learn_and_bayespy() {
    let fixture: Value =
        serde_json::from_str(include_str!("../../fixtures/mixture_peers.json")).unwrap();
    for (peer, is_joint) in [("scikit-learn", true), ("BayesPy", false)] {
        let priors = model::Priors { concentration: 1.0, is_joint };
        let model = model::mixture(&numbers(&fixture["values"]), 3, 3, &priors).unwrap();
        let cavi = Cavi::default().tolerance(1e-11).start("y", numbers(&fixture["labels"]));
        let fit = cavi.fit(&model).unwrap();
        let values = |name: &str| {
            fit.factors.get(name).unwrap().into_iter().flat_map(|factor| match factor {
                Factor::Normal { mean, .. } => vec![mean],
                Factor::Wishart(wishart) => wishart.mean().as_slice().to_vec(),
                Factor::Dirichlet(values) | Factor::Categorical(values) => values,
                other => panic!("{other:?}"),
            })
        };
        let each = |name: &str| (1..=3).flat_map(|k| values(&format!("{name}{k}"))).collect();
        let mut found = vec![
            ("concentrations", values("weights").collect::<Vec<_>>()),
            ("means", each("mean")),
            ("precisions", each("precision")),
            ("responsibilities", values("y").take(30).collect()),
        ];
        // scikit-learn's bound leaves out constants.
        found.extend((!is_joint).then(|| ("elbo", vec![fit.elbo])));
        for (name, found) in found {
            let expected = numbers(&fixture[peer][name]);
            assert_eq!(found.len(), expected.len());
            for (found, expected) in found.into_iter().zip(expected) {
                let is_near = (found - expected).abs() < 1e-7 * (1.0 + expected.abs());
                assert!(is_near, "{peer}'s {name}: {found} is not {expected}");
            }
        }
    }
}
