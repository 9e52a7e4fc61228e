//! Four measurements of female chinstrap penguins; `examples/data/README.md` credits the data.

use tercet::model::conjugate::{Matrix, Moments, NormalWishart, Wishart};

/// The data, and a weak prior around the size of a penguin of any kind.
pub fn prior_and_data() -> Result<(NormalWishart, Moments), Box<dyn std::error::Error>> {
    let mut data = Moments::new(4)?;
    for record in csv::Reader::from_reader(&include_bytes!("../data/penguins.csv")[..]).records() {
        let record = record?;
        if &record[0] == "Chinstrap" && &record[6] == "female" {
            let row = record.iter().skip(2).take(4).map(str::parse);
            data.push(&row.collect::<Result<Vec<f64>, _>>()?)?;
        }
    }
    // Bill length, bill depth and flipper length in mm, and body mass in g.
    let (mean, sds) = (vec![45.0, 17.0, 200.0, 4000.0], [3.0, 1.0, 6.0, 400.0]);
    let degrees = 5.0;
    let rate = Matrix::from_diagonal(&sds.map(|sd| degrees * sd * sd));
    let precision = Wishart::from_rate(degrees, &rate.to_rows())?;
    Ok((NormalWishart { mean, weight: 0.01, precision }, data))
}
