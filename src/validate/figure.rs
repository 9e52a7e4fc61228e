//! The ECDF-difference plot of a calibration.

use super::Ranks;
use super::ranks::RANKS;
use crate::Error;
use crate::plot::{Color, Figure, Layer, Panel};

const MOST_PANELS: usize = 12;

impl Ranks {
    /// A [`panel`](Self::panel) for each quantity, or for the 12 least uniform.
    pub fn figure(&self) -> Figure {
        let checks = self.verdict().checks();
        let mut shown: Vec<_> = (0..checks.len()).collect();
        shown.sort_by(|&a, &b| checks[a].p_value.total_cmp(&checks[b].p_value));
        shown.truncate(MOST_PANELS);
        shown.sort_unstable();
        let names = shown.into_iter().map(|index| &self.names()[index]);
        Figure::new(3, names.filter_map(|name| self.panel(name, name).ok())).share_y()
    }

    /// One quantity's ECDF difference, in its band.
    ///
    /// A curve that is high on the left and low on the right means that the draws are too narrow,
    /// and the reverse too wide. One hump above zero means that they are too large.
    pub fn panel(&self, name: &str, title: &str) -> Result<Panel, Error> {
        let places = || (0..=RANKS).map(|rank| rank as f64 / RANKS as f64);
        let curve = [&[0.0], &self.ecdf_difference(name)?[..], &[0.0]].concat();
        let bounds = [&[(0.0, 0.0)], self.band(), &[(0.0, 0.0)]].concat();
        let band = places().zip(&bounds).map(|(place, &(lower, upper))| (place, lower, upper));
        let is_inside =
            curve.iter().zip(&bounds).all(|(value, (low, high))| (low..=high).contains(&value));
        let line = Layer::line(places().zip(curve));
        Ok(Panel::new(title)
            .x_label("fractional rank of the true value")
            .y_label("ECDF − uniform")
            .layer(Layer::band(band).color(Color::Grey).label("simultaneous band"))
            .layer(if is_inside {
                line.label("inside")
            } else {
                line.color(Color::Red).label("leaves the band")
            }))
    }
}
