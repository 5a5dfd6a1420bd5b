package main

func Example() {
	main()
	// Output:
	// map[] the view is still loading
	// map[checkout/v1:true] <nil>
	// map[checkout/v2:true] <nil>
}
