# yaml-language-server: $schema=../docs/recipe.schema.json
destination: ../out/shapes
sources:
  - path: shapes
image: {size: 96, crop: center}
filter: {min_side: 64}
