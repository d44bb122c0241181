//! Writes the made-up genomes in `sql/genomes`: three species with a few strains each.

/// A linear congruential generator, so that the genomes are the same on every run.
struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.0 >> 33) as usize % bound
    }

    /// Draws one in `one_in` of the bases anew.
    fn mutated(&mut self, genome: &[u8], one_in: usize) -> Vec<u8> {
        let base = |&base| if self.below(one_in) == 0 { b"ACGT"[self.below(4)] } else { base };
        genome.iter().map(base).collect()
    }
}

/// Each file's name and text.
pub fn genomes() -> Vec<(String, String)> {
    let mut random = Random(7);
    let [alpha, beta, gamma] = [6000, 5000, 7000].map(|length| random.mutated(&vec![0; length], 1));
    let strains = [
        ("alpha-1", random.mutated(&alpha, 2000)),
        ("alpha-2", random.mutated(&alpha, 1500)),
        ("alpha-3", random.mutated(&alpha, 60)),
        ("alpha-fragment", alpha[..1500].to_vec()),
        ("beta-1", random.mutated(&beta, 2000)),
        ("beta-2", random.mutated(&beta, 1000)),
        ("beta-cousin", random.mutated(&beta, 10)),
        ("gamma", gamma),
    ];
    let file = |(name, bases): (&str, Vec<u8>)| {
        let mut text = String::new();
        for (number, contig) in (1..).zip(bases.chunks(4000)) {
            text += &format!(">{name}.{number} contig {number}\n");
            contig.chunks(80).for_each(|line| text += &format!("{}\n", line.escape_ascii()));
        }
        (format!("sql/genomes/{name}.fa"), text)
    };
    strains.into_iter().map(file).collect()
}

fn main() -> std::io::Result<()> {
    std::fs::create_dir_all("sql/genomes")?;
    genomes().into_iter().try_for_each(|(path, text)| std::fs::write(path, text))
}
