//! Figures as SVG: a grid of [`Panel`]s, each a stack of [`Layer`]s, under one legend.
//!
//! The functions here draw the usual figures of a fit. They take the names of variables (`theta`)
//! or values (`theta[2]`), and with none show the first few.
//!
//! Text is always drawn as given, never read as markup. A point that is not finite, or not
//! positive on a logarithmic axis, is left out, and a line breaks there.
//!
//! ```
//! use tercet::plot::{Color, Figure, Layer, Panel};
//!
//! let squares = Layer::line((1..=10).map(|n| (f64::from(n), f64::from(n * n))));
//! let panel = Panel::new("Squares")
//!     .x_label("n")
//!     .log_y()
//!     .layer(squares.label("n²"))
//!     .layer(Layer::horizontal(50.0).color(Color::Grey).dashed());
//! assert!(Figure::new(1, [panel]).to_svg().starts_with("<svg"));
//! ```

mod axis;
mod canvas;
mod density;
mod fits;
mod layer;
mod panel;

use std::path::{Path, PathBuf};

use axis::Axis;
use canvas::{Anchor, Canvas, text_width};
pub use fits::{density, elbo, energy, forest, overlay, pairs, predictive_check, rank, trace};
pub use layer::{Color, Layer};
pub use panel::Panel;

const LINE_HEIGHT: f64 = 20.0;

/// A figure could not be written.
#[derive(Debug, thiserror::Error)]
#[error("cannot write the figure to {path}: {source}")]
pub struct PlotError {
    path: PathBuf,
    source: std::io::Error,
}

/// A grid of panels.
#[derive(Clone, Debug)]
#[must_use]
pub struct Figure {
    columns: usize,
    panels: Vec<Panel>,
    title: Option<String>,
    panel_size: (f64, f64),
    shares_x: bool,
    shares_y: bool,
}

impl Figure {
    /// Lays `panels` out row by row, `columns` to a row.
    pub fn new(columns: usize, panels: impl IntoIterator<Item = Panel>) -> Self {
        let panels: Vec<Panel> = panels.into_iter().collect();
        let columns = columns.min(panels.len()).max(1);
        let panel_size = if columns == 1 { (640.0, 380.0) } else { (400.0, 300.0) };
        Self { columns, panels, title: None, panel_size, shares_x: false, shares_y: false }
    }

    /// Sets a title above all panels.
    pub fn title(self, title: impl Into<String>) -> Self {
        Self { title: Some(title.into()), ..self }
    }

    /// Sets the pixels that each panel takes, with its labels.
    pub fn panel_size(self, width: u16, height: u16) -> Self {
        Self { panel_size: (width.into(), height.into()), ..self }
    }

    /// Gives all panels one horizontal range.
    pub fn share_x(self) -> Self {
        Self { shares_x: true, ..self }
    }

    /// Gives all panels one vertical range.
    pub fn share_y(self) -> Self {
        Self { shares_y: true, ..self }
    }

    /// The figure as an SVG document.
    pub fn to_svg(&self) -> String {
        let (width, height) = self.panel_size;
        let title_width = self.title.as_ref().map_or(0.0, |title| text_width(title, 15) + 20.0);
        let total_width = (width * self.columns as f64).max(title_width);
        let mut canvas = Canvas::new();
        let mut top = 4.0;
        if let Some(title) = &self.title {
            canvas.heading((total_width / 2.0, 22.0), title, 15);
            top += 28.0;
        }
        top += self.draw_legend(&mut canvas, top, total_width);

        let x_axes =
            Axis::fit_all(self.panels.iter().map(Panel::x_extent), self.shares_x, width / 85.0);
        let y_axes =
            Axis::fit_all(self.panels.iter().map(Panel::y_extent), self.shares_y, height / 60.0);
        let indent = (total_width - width * self.columns as f64) / 2.0;
        for (index, panel) in self.panels.iter().enumerate() {
            let (row, column) = (index / self.columns, index % self.columns);
            let in_column = self.panels.iter().zip(&y_axes).skip(column).step_by(self.columns);
            let margin = in_column.map(|(panel, axis)| panel.left_margin(axis)).fold(0.0, f64::max);
            let corner = (indent + width * column as f64, top + height * row as f64);
            panel.draw(
                &mut canvas,
                corner,
                self.panel_size,
                margin,
                (&x_axes[index], &y_axes[index]),
            );
        }
        let rows = self.panels.len().div_ceil(self.columns);
        canvas.finish(total_width, top + height * rows as f64)
    }

    /// Writes the SVG document to `path`, making its folder if need be.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), PlotError> {
        let path = path.as_ref();
        let folder = path.parent().map_or(Ok(()), std::fs::create_dir_all);
        let written = folder.and_then(|()| std::fs::write(path, self.to_svg()));
        written.map_err(|source| PlotError { path: path.into(), source })
    }

    /// Draws each distinct label once, in centred rows, and returns the height taken.
    fn draw_legend(&self, canvas: &mut Canvas, top: f64, width: f64) -> f64 {
        let entry_width = |label: &str| text_width(label, 12) + 44.0;
        let row_width =
            |row: &[(&str, &Layer)]| row.iter().map(|entry| entry_width(entry.0)).sum::<f64>();
        let mut rows: Vec<Vec<(&str, &Layer)>> = Vec::new();
        let layers = self.panels.iter().flat_map(Panel::layers);
        for (label, layer) in layers.filter_map(|layer| Some((layer.label.as_deref()?, layer))) {
            if rows.iter().flatten().any(|entry| entry.0 == label) {
                continue;
            }
            match rows.last_mut() {
                Some(row) if row_width(row) + entry_width(label) <= width => {
                    row.push((label, layer))
                }
                _ => rows.push(vec![(label, layer)]),
            }
        }
        for (index, row) in rows.iter().enumerate() {
            let y = top + LINE_HEIGHT * (index as f64 + 0.5);
            let mut x = (width - row_width(row)) / 2.0 + 8.0;
            for (label, layer) in row {
                layer.draw_key(canvas, (x + 11.0, y));
                canvas.text((x + 28.0, y + 4.0), label, 12, Anchor::Start);
                x += entry_width(label);
            }
        }
        LINE_HEIGHT * rows.len() as f64
    }
}
