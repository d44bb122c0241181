//! The jobs in `sql/`.

use crate::run;

#[test]
fn the_triage_job_finds_what_the_sample_holds() {
    let outcome = run(&["--format", "csv", "-f", "sql/triage.sql"]);
    assert!(outcome.succeeded, "{outcome:?}");
    let expected = "\
name,snappy,bytes,entropy,encoding
access.log,true,6082,4.49,ascii
access.log.1,true,6439,4.48,ascii
cut-off.log,false,200,5.3,binary
firmware-a.bin,false,4096,7.96,binary
firmware-b.bin,false,4096,7.96,binary
greeting.eml,false,75,3.99,iso-2022-jp
key.bin,false,512,7.56,binary
menu-legacy.txt,false,121,4.46,windows-1252
menu.txt,true,536,4.6,utf-8
notice.txt,false,118,3.48,utf-16le
padding.bin,true,8192,0.0,binary
stored_bytes,plain_bytes,stored_entropy
15024,30467,7.6
base,copy,changed_buckets,patch_bytes
access.log,access.log.1,8,56
firmware-a.bin,firmware-b.bin,5,44
device,functions,fallbacks
";
    assert!(outcome.stdout.starts_with(expected), "{}", outcome.stdout);
}

#[test]
fn the_folder_jobs_find_how_the_unknown_files_were_made() {
    let outcome = run(&["--format", "csv", "-f", "sql/triage_folder.sql"]);
    let expected = "\
filename,type,entropy,chi_square,verdict,profile
1.bin,text/plain,4.49,103657.0,text,▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅
2.bin,application/octet-stream,7.98,268.0,encrypted?,████████████████
3.bin,application/gzip,7.96,440.0,packed,████████████████
4.bin,application/octet-stream,5.77,267431.0,other,▅▅▅▅▁▁▁▅▂▁▄█████
5.bin,application/octet-stream,7.04,635.0,other,▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅▅
6.bin,application/gzip,7.72,310.0,packed,▆▆▆▆▆▆▆▆▆▆▆▆▆▆▆▆
filename,bit,score,text
5.bin,0,0.87,\"Meet at the old harbour at nine, and bring the second key.\"
filename,pos,length,type
4.bin,6044,596,image/png
4.bin,8640,4318,application/gzip
member,type,pos,url
etc/settings.json,application/json,0,https://example.com/latest
lib/table,application/octet-stream,4,http://example.org/report
every
6h
";
    assert_eq!(outcome.stdout.replace("sql/unknown/", ""), expected, "{outcome:?}");

    let outcome = run(&["--format", "csv", "-f", "sql/carve.sql"]);
    let expected = "\
count
4
count
3
filename,type,size
3.bin/0.gzip,application/gzip,8686
4.bin/6044.png,image/png,596
4.bin/8640.gzip,application/gzip,4318
6.bin/0.gzip,application/gzip,842
6.bin/0/etc/settings.json,application/json,65
6.bin/0/lib/table,application/octet-stream,53
6.bin/0/logo,image/png,596
";
    assert_eq!(outcome.stdout.replace("target/carved/", ""), expected, "{outcome:?}");
}

#[test]
fn the_csv_job_converts_each_file_from_its_own_encoding() {
    let outcome = run(&["--format", "csv", "-f", "sql/convert_csv.sql"]);
    let expected = "\
count
3
name,encoding,converted
kazan.csv,utf-16le,true
osaka.csv,shift_jis,true
paris.csv,windows-1252,true
id,note
1,Livraison prévue à la fin de l'été
2,Le reçu a été envoyé à l'hôtel
3,ご注文ありがとうございます
4,商品は明日発送の予定です
5,Спасибо за заказ
";
    assert_eq!(outcome.stdout, expected, "{outcome:?}");
}

#[test]
fn the_clean_text_job_writes_text_and_quarantines_the_rest() {
    let outcome = run(&["--format", "csv", "-f", "sql/clean_text.sql"]);
    assert!(outcome.succeeded, "{outcome:?}");
    let expected = "\
count
10
count
9
name,encoding,start
access.log,ascii,12:00:00 GET /se
access.log.1,ascii,12:00:00 GET /se
greeting.eml,iso-2022-jp,本日はご来店ありがとうございます
initial-gr,cp1253,Ω.
menu-legacy.txt,windows-1252,Entrée : soupe à
menu.txt,utf-8,Entrée : soupe à
notice.txt,utf-16le,Склад закрыт до\x20
order-cz,windows-1250,Děkujeme za Vaši
order-jp,shift_jis,ご注文ありがとうございます
order-ru,koi8-r,Спасибо за заказ
problem,names
invalid utf-8,mislabelled
missing,missing
not text,cut-off.log firmware-a.bin firmware-b.bin key.bin padding.bin
uncertain encoding,initial
unknown encoding,unheard-of
";
    assert_eq!(outcome.stdout, expected);
}

#[test]
fn the_kafka_job_unwraps_each_producer_and_sets_damage_aside() {
    let outcome = run(&["--format", "csv", "-f", "sql/kafka.sql"]);
    assert!(outcome.succeeded, "{outcome:?}");
    let expected = r#"format,messages,with_schema
damaged,4,0
gzip,199,99
lz4,199,99
none,190,100
snappy,199,100
tombstone,10,0
zstd,199,100
offset,damage
500,truncated
501,truncated
502,truncated
503,truncated
offset,json
0,"{""order"":0,""items"":[""cup""]}"
1,"{""order"":1,""items"":[""tea"",""cup""]}"
"#;
    assert_eq!(outcome.stdout, expected);
}

#[test]
fn the_sketch_jobs_find_how_the_samples_were_made() {
    let jobs = [
        (
            "dereplicate",
            "\
name,bases,representative
alpha-1.fa,6000,alpha-1.fa
alpha-2.fa,6000,alpha-1.fa
alpha-3.fa,6000,alpha-3.fa
alpha-fragment.fa,1500,alpha-1.fa
beta-1.fa,5000,beta-1.fa
beta-2.fa,5000,beta-1.fa
beta-cousin.fa,5000,beta-cousin.fa
gamma.fa,7000,gamma.fa
",
        ),
        (
            "clean_crawl",
            "\
count
2
url,start
b.example/tea,GREEN TEA wants water we
d.example/thanks,\"Спасибо за заказ, мы отп\"
",
        ),
        (
            "top_hits",
            "\
count
5
query,hit,ani,completeness
alpha-3.fa,alpha-1.fa,0.9872,1.0
alpha-3.fa,alpha-2.fa,0.9872,0.99
alpha-fragment.fa,alpha-1.fa,1.0,0.24
alpha-fragment.fa,alpha-2.fa,1.0,0.24
beta-cousin.fa,,,
",
        ),
        (
            "near_duplicates",
            "\
file,copy,jaccard,file_in_copy
access.log,access.log.1,0.98,1.0
firmware-a.bin,firmware-b.bin,0.97,0.99
",
        ),
        (
            "duplicate_images",
            "\
duplicate,original,bits
beach-thumbnail.jpg,beach-copy.jpg,18
beach.jpg,beach-copy.jpg,0
cat-captioned.jpg,cat.png,26
",
        ),
        (
            "patches",
            "\
count
8
name,base,stored_bytes,is_restored
alpha-1.fa,alpha-2.fa,392,true
alpha-2.fa,,4112,true
alpha-3.fa,,4112,true
alpha-fragment.fa,,4112,true
beta-1.fa,beta-2.fa,536,true
beta-2.fa,,4112,true
beta-cousin.fa,,4112,true
gamma.fa,,4112,true
",
        ),
    ];
    for (job, expected) in jobs {
        let outcome = run(&["--format", "csv", "-f", &format!("sql/{job}.sql")]);
        assert!(outcome.succeeded, "{outcome:?}");
        assert_eq!(outcome.stdout.replace("sql/genomes/", ""), expected, "{job}");
    }
}
