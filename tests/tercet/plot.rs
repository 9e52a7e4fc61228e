//! Figures.

use tercet::plot::{Color, Figure, Layer, Panel};

/// The content of each text element.
fn texts(svg: &str) -> Vec<&str> {
    svg.split("</text>")
        .filter_map(|part| Some(part.rsplit_once("<text ")?.1.split_once('>')?.1))
        .collect()
}

/// The corners of the first path stroked in red.
fn red_path(svg: &str) -> Vec<(f64, f64)> {
    let path = svg.split("<path d=\"").find(|path| path.contains("#d55e00")).unwrap();
    let corners = path
        .split('"')
        .next()
        .unwrap()
        .split(['M', 'L'])
        .filter_map(|corner| corner.split_once(' '));
    corners.map(|(x, y)| (x.parse().unwrap(), y.parse().unwrap())).collect()
}

#[test]
fn text_stays_text_wherever_it_is_put() {
    let text = "<script>a,\"b\" & $x_1$ \\$\u{0}</text>";
    let layer = Layer::markers([(0.0, 0.0)]).label(text);
    let panel = Panel::new(text).x_label(text).y_label(text).rows([text]).layer(layer);
    let svg = Figure::new(1, [panel]).title(text).to_svg();
    let escaped = "&lt;script&gt;a,&quot;b&quot; &amp; $x_1$ \\$ &lt;/text&gt;";
    assert_eq!(texts(&svg).into_iter().filter(|&found| found == escaped).count(), 6);
    assert!(!svg.contains("<script") && !svg.contains('\0'));
}

#[test]
fn points_land_in_the_same_place_in_any_units() {
    let draw = |unit: f64| {
        let line = Layer::line(
            [(1.0, 1.0), (2.0, 10.0), (4.0, 1000.0)].map(|(x, y)| (x * unit, y * unit)),
        );
        red_path(&Figure::new(1, [Panel::new("").log_y().layer(line.color(Color::Red))]).to_svg())
    };
    for points in [1e-30, 1.0, 1e30].map(draw) {
        let [first, second, third] = points[..] else { panic!("{points:?}") };
        assert!(third.0 > first.0 + 400.0 && third.1 < first.1 - 250.0);
        assert!((3.0 * (second.0 - first.0) - (third.0 - first.0)).abs() < 0.5);
        assert!((3.0 * (second.1 - first.1) - (third.1 - first.1)).abs() < 0.5);
    }
}

#[test]
fn ticks_stay_distinct_near_a_billion_and_shared_axes_cover_every_panel() {
    let panel = |from: f64| {
        Panel::new("").rows([""]).layer(Layer::markers([(from, 0.0), (from + 1.0, 0.0)]))
    };
    let svg = Figure::new(2, [panel(1e9), panel(1e9 + 4.0)]).share_x().to_svg();
    for tick in ["1000000000", "1000000005"] {
        assert_eq!(texts(&svg).into_iter().filter(|&found| found == tick).count(), 2);
    }
}

#[test]
fn a_histogram_is_a_density() {
    let layer = Layer::histogram(&[0.0, 0.1, 0.2, f64::NAN, 1.0], 2).color(Color::Red);
    let points =
        red_path(&Figure::new(1, [Panel::new("").y_range(0.0, 2.0).layer(layer)]).to_svg());
    let heights = [1, 3].map(|corner| (points[0].1 - points[corner].1) / (380.0 - 36.0) * 2.0);
    assert!((heights[0] - 1.5).abs() < 0.01 && (heights[1] - 0.5).abs() < 0.01, "{heights:?}");
}

#[test]
fn degenerate_data_gives_a_figure_with_only_finite_numbers() {
    let sets: [&[f64]; 6] = [
        &[],
        &[0.0],
        &[f64::NAN, f64::INFINITY],
        &[-1.0, 2.0],
        &[f64::MIN, f64::MAX],
        &[0.0, 5e-324],
    ];
    for values in sets {
        let points = || values.iter().map(|&value| (value, value));
        let layers = [
            Layer::line(points()),
            Layer::scatter(points()),
            Layer::histogram(values, 0),
            Layer::band(points().map(|(x, y)| (x, y, y))),
            Layer::intervals(points().map(|(x, y)| (y, x, x, x))),
            Layer::vertical(f64::NAN),
        ];
        let panel = layers.into_iter().fold(Panel::new(""), Panel::layer);
        let svg = Figure::new(0, [panel.clone(), panel.log_x().log_y().x_range(0.0, 0.0)]).to_svg();
        assert!(!svg.contains("NaN") && !svg.contains("inf"), "{values:?}");
    }
    assert!(Figure::new(3, []).to_svg().trim_end().ends_with("</svg>"));
}

#[test]
fn a_failed_save_names_the_path() {
    let error = Figure::new(1, []).save("Cargo.toml/figure.svg").unwrap_err();
    assert!(error.to_string().contains("Cargo.toml/figure.svg"));
}
