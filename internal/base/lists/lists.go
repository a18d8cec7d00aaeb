// Package lists provides slice operations that package slices lacks. None of them modifies its arguments.
package lists

import "slices"

// Filter returns the items that satisfy predicate.
func Filter[T any](items []T, predicate func(T) bool) []T {
	var matchingItems []T
	for _, item := range items {
		if predicate(item) {
			matchingItems = append(matchingItems, item)
		}
	}
	return matchingItems
}

// Map returns the result of convert for each item. The result is never nil.
func Map[T, R any](items []T, convertItem func(T) R) []R {
	results := make([]R, len(items))
	for i, item := range items {
		results[i] = convertItem(item)
	}
	return results
}

// Find returns the first item that satisfies predicate.
func Find[T any](items []T, predicate func(T) bool) (item T, found bool) {
	index := slices.IndexFunc(items, predicate)
	if index < 0 {
		return item, false
	}
	return items[index], true
}

// MoveMatchesToFront is a stable partition: it returns the items that satisfy predicate, followed by the others.
func MoveMatchesToFront[T any](items []T, predicate func(T) bool) []T {
	otherItems := slices.DeleteFunc(slices.Clone(items), predicate)
	return append(Filter(items, predicate), otherItems...)
}

// SortUnique returns the strings of all lists, sorted and without duplicates. The result is never nil.
func SortUnique(lists ...[]string) []string {
	allItems := append([]string{}, slices.Concat(lists...)...)
	slices.Sort(allItems)
	return slices.Compact(allItems)
}

// RemoveDuplicates returns the first occurrence of each item, in the original order.
func RemoveDuplicates[T comparable](items []T) []T {
	var uniqueItems []T
	seenItems := map[T]bool{}
	for _, item := range items {
		if !seenItems[item] {
			seenItems[item] = true
			uniqueItems = append(uniqueItems, item)
		}
	}
	return uniqueItems
}

// AppendUnique returns list, followed by each of items that it does not already contain.
func AppendUnique[T comparable](list []T, items ...T) []T {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(slices.Clip(list), item)
		}
	}
	return list
}
