sources:
  # Three sources over one file, told apart by `event`.
  films:
    kind: table
    path: data/events.jsonl.gz
    where: event == "item"
    time: {column: timestamp, unit: ms}
    columns:
      item: string
      popularity: {type: float64, from: fields.popularity}    # `fields` is a list of name and value pairs
      rating: {type: float64, from: fields.vote_avg}
      votes: {type: float64, from: fields.vote_cnt}
      budget: {type: float64, from: fields.budget}
      minutes: {type: float64, from: fields.runtime}
      released_s: {type: int64, from: fields.release_date}
      genres: {type: list<string>, from: fields.genres}
      actors: {type: list<string>, from: fields.actors}
      director: {type: string, from: fields.director}
  shows:
    kind: events
    path: data/events.jsonl.gz
    where: event == "ranking"
    explode: [items]                  # one row per film shown; `index` is its place
    time: {column: timestamp, unit: ms}
    columns:
      request_id: {type: string, from: id}
      user: string
      item: {type: string, from: items.id}
      position: {type: int64, expr: index + 1}
  clicks:
    kind: events
    path: data/events.jsonl.gz
    where: event == "interaction"
    time: {column: timestamp, unit: ms}
    id: id
    columns:
      request_id: {type: string, from: ranking}
      user: string
      item: string

groups:
  film:
    source: films
    key: [item]
    features:
      film_popularity: {column: popularity}
      film_rating: {column: rating}
      film_votes: {column: votes}
      film_budget: {column: budget}
      film_minutes: {column: minutes}
      film_released_s: {column: released_s}
      film_genres: {column: genres}
      film_actors: {column: actors}
      film_director: {column: director}
  film_exposure:
    source: shows
    key: [item]
    features:
      film_shows: {agg: count, windows: [5m, 1h]}
      film_position: {agg: mean, of: position, windows: [1h]}
  film_response:
    source: clicks
    key: [item]
    features:
      film_clicks: {agg: count, windows: [5m, 1h]}
      film_since_click: {agg: time_since_last, windows: [1h]}
  user_exposure:
    source: shows
    key: [user]
    features:
      user_shows: {agg: count, windows: [1h]}
  user_response:
    source: clicks
    key: [user]
    features:
      user_clicks: {agg: count, windows: [1h]}
      user_likes: {agg: last_k, of: item, k: 20, windows: [1h]}
  # Clicks say nothing about the film, so the films that a user liked are looked up in turn.
  liked_films:
    source: films
    key: {item: user_likes_1h}
    features:
      liked_directors: {column: director}
      liked_ratings: {column: rating}
      liked_released_s: {column: released_s}
  last_liked_film:
    source: films
    key: {item: last_like}
    features:
      last_liked_genres: {column: genres}
      last_liked_actors: {column: actors}

features:
  last_like: user_likes_1h[0]

  log_popularity: log1p(film_popularity)
  log_votes: log1p(film_votes)
  budget_bucket: bucketize(film_budget, [1, 1000000, 10000000, 50000000, 100000000])
  release_year: year(timestamp(film_released_s * 1000))
  genre_ids: hash(film_genres, 101)
  actor_ids: hash(film_actors, 100003)
  director_id: hash(film_director, 10007)

  film_ctr_5m: smoothed_rate(film_clicks_5m, film_shows_5m, prior=0.2, weight=10)
  film_ctr_1h: smoothed_rate(film_clicks_1h, film_shows_1h, prior=0.2, weight=10)
  film_ctr_lower_bound: wilson(film_clicks_1h, film_shows_1h)
  user_ctr: smoothed_rate(user_clicks_1h, user_shows_1h, prior=0.2, weight=10)
  liked_film_ids: hash(user_likes_1h, 10007)

  liked_before: item in user_likes_1h
  director_likes: count(liked_directors, film_director)
  genre_similarity: jaccard(film_genres, last_liked_genres)
  shared_actors: overlap(film_actors, last_liked_actors)
  rating_above_taste: film_rating - mean(liked_ratings)
  years_from_taste: abs(film_released_s - mean(liked_released_s)) / 31557600

  ctr_rank: request_rank(film_ctr_1h, descending=True)
  popularity_zscore: request_zscore(log_popularity)

scenes:
  films:
    request: {user: string}
    candidate: {item: string}
    features:
      # The film.
      - log_popularity
      - log_votes
      - film_rating
      - film_minutes
      - budget_bucket
      - release_year
      - genre_ids
      - actor_ids
      - director_id
      # How it has fared so far.
      - film_shows_1h
      - film_position_1h
      - film_ctr_5m
      - film_ctr_1h
      - film_ctr_lower_bound
      - film_since_click_1h
      # The user.
      - user_clicks_1h
      - user_ctr
      - liked_film_ids
      # The user and the film.
      - liked_before
      - director_likes
      - genre_similarity
      - shared_actors
      - rating_above_taste
      - years_from_taste
      # The film among the others in the list.
      - ctr_rank
      - popularity_zscore
    impressions: {source: shows, within: 1m, keep: [position]}
    labels:
      clicked: {source: clicks, within: 1m}
    model: ../../out/ranklens/films.onnx      # train.py writes it
