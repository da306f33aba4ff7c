//! The pragmas that steer the process's pool.

use numapool::Pool;
use numapool::placement::Size;

use crate::error::Error;
use crate::process::pool;
use crate::settings::switch;

/// Carries out a pragma and gives its answer. `None` if it is not one of ours.
pub(crate) fn run(name: &str, value: Option<&str>) -> Option<Result<String, Error>> {
    let pragma = match name.to_ascii_lowercase().strip_prefix("numapool_")? {
        "size" => size,
        "estimate" => estimate,
        _ => {
            let known = "the pool's are numapool_size and numapool_estimate";
            return Some(Err(Error::new(format!("there is no pragma {name}; {known}"))));
        }
    };
    let pool = pool().ok_or_else(|| Error::new("this process has no pool"));
    Some(pool.and_then(|pool| pragma(&pool, value)))
}

fn size(pool: &Pool, value: Option<&str>) -> Result<String, Error> {
    if let Some(text) = value {
        let Size(bytes) = text.trim().parse().map_err(Error::new)?;
        pool.resize(bytes).map_err(Error::new)?;
    }
    Ok(pool.size().to_string())
}

fn estimate(pool: &Pool, value: Option<&str>) -> Result<String, Error> {
    if let Some(text) = value {
        pool.set_estimate(switch("numapool_estimate", text)?);
    }
    Ok(u8::from(pool.is_estimating()).to_string())
}
