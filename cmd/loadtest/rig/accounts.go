package rig

import (
	"encoding/json"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strconv"

	"github.com/portico-bff/portico/fixtures/shop"
)

// The screens that Portico has when Settings.Accounts is set. Each takes ?page=.
const (
	PersonalPath = "/v1/personal" // two computed fields and a favourite flag for each product
	ComputedPath = "/v1/computed" // the same without the flag, so all users share it
	CopiedPath   = "/v1/copied"   // the same with two members copied in place of the computed ones
)

// Favourites returns the ids of a user's 50 favourite products. Users are named by numbers.
func Favourites(user int) []int {
	random, ids := rand.New(rand.NewPCG(uint64(user), 0)), make([]int, 50)
	for i := range ids {
		ids[i] = 1 + random.IntN(shop.ProductCount)
	}
	return ids
}

// Accounts starts the service that has each user's Favourites, and returns its URL.
func (r *Rig) Accounts() string {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /users/{user}/favourites", func(w http.ResponseWriter, request *http.Request) {
		user, err := strconv.Atoi(request.PathValue("user"))
		if err != nil {
			http.NotFound(w, request)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(map[string][]int{"ids": Favourites(user)}) // fails only if the client has gone
	})
	server := httptest.NewServer(mux)
	r.cleanups = append(r.cleanups, server.Close)
	return server.URL
}
