# Your own images. docs/tables.md describes the table and the folders.
defaults:
  - skin_domains  # for root, urls, download and domains: a public set can be the source
  - _self_

_target_: datamodules.sources.table.read
name: table
path: ???  # a CSV, TSV or xlsx table, an ISIC Archive export, or a folder of images
images: null  # where the images are, if not beside the table; unlisted ones join as unlabelled
domain: clinic  # the domain of rows that name none

# The table's name for each column. null: recognise the usual spellings. false: do not read it.
columns:
  image: null
  label: null
  lesion_id: null
  patient_id: null
  domain: null
  split: null
  mask: null
  age: null
  sex: null
  site: null

# The labels that mean melanoma, benign and unlabelled: a value or a list. null: the usual words.
positive: null
negative: null
ignore: null

source: ${.domain}
target: ${.domain}
ssl_domains: []
